"""Absent steps as rows of a trellis: one for each step, or for a long gap only a few."""

from contextlib import suppress

import numpy as np

from markovia.core.errors import ObservationError
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.data.gaps import MAX_FILLED_CELLS, Filled, filled
from markovia.engine import LongGaps, powers
from markovia.inference.model import Model

FEW_ABSENT = 1000
"""So many steps cost less one by one than the powers of the transitions do."""


def with_gaps_filled(model: Model, data: Sequences) -> tuple[Filled, LongGaps | None]:
    """The data with missing rows in its gaps, and which of those rows stand for many steps."""
    if (gaps := data.gaps) is None or not _prefers_powers(model, data):
        return filled(data), None
    rows, counts = np.flatnonzero(gaps), gaps.copy()
    counts[rows], added_levels = powers.binary_rows(gaps[rows], model.lags)
    complete = filled(data, counts)
    is_added, levels = (
        np.ones(complete.data.n_steps, bool),
        np.zeros(complete.data.n_steps, np.int8),
    )
    is_added[complete.positions] = False
    levels[is_added] = added_levels
    return complete, LongGaps(levels, int(levels.max()) + 1) if levels.any() else None


def _prefers_powers(model: Model, data: Sequences) -> bool:
    """Whether the transitions are constant, and the gaps would cost more step by step."""
    assert data.gaps is not None
    operator, count, n_absent = model.expanded, model.expanded.n_expanded, int(data.gaps.sum())
    if n_absent <= max(data.n_steps // 2, FEW_ABSENT) or count > powers.MAX_STATES:
        return False
    with suppress(ObservationError):  # Only varying transitions read the data, and will say so.
        transitions = operator.weights(operator.encode(data.slice(0, 1)))
        # A squaring takes states³ products, which BLAS does some 30 times faster than a recursion.
        by_powers = int(data.gaps.max()).bit_length() * count**3 / 30
        is_faster = by_powers < n_absent * transitions.graph.n_edges
        # The ages that an HSMM tells apart may grow in a fit, and with them its powers.
        is_faster &= not transitions.graph.max_duration
        is_constant = not callable(transitions.log_weights)
        return is_constant and (is_faster or n_absent > MAX_FILLED_CELLS // 8)
    return False


def uninformative_counts(model: Model, in_long_gaps: Floats) -> Floats:
    """(edges,) the part of these expected transitions that only repeats the model's own matrix.

    In the middle of a long gap the chain has forgotten both ends, and the E step counts just what
    the matrix predicts. Those counts add nothing to the gradient, so EM has the same fixed points
    without them. With them it would move by a millionth of the way across a gap of a million.
    """
    transitions = model.operator.weights(None)
    assert not callable(transitions.log_weights)
    sources, probabilities = transitions.graph.sources, np.exp(transitions.log_weights)
    visits = np.full(transitions.graph.n_expanded, float(in_long_gaps.sum()))
    is_used = probabilities > 1e-200
    np.minimum.at(visits, sources[is_used], in_long_gaps[is_used] / probabilities[is_used])
    # One visit is left, so that no count falls to 0.
    return np.asarray(np.where(is_used, (visits[sources] - 1).clip(min=0) * probabilities, 0))
