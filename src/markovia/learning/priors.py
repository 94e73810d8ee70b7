"""Conjugate priors, stated as imaginary data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.logs import log
from markovia.core.statistics import add
from markovia.core.types import Floats
from markovia.emissions.base import counting
from markovia.hmm.model import HMM
from markovia.hmm.observed import Observed
from markovia.learning.sources import Totals
from markovia.sequences import Sequences
from markovia.transitions.matrix import DenseMatrix

_MOST_ROWS = 2048


@dataclass(frozen=True)
class Prior:
    """Imaginary data that a fit adds to the real. It then finds the posterior's mode.

    A count of c is a Dirichlet parameter of c + 1. Forbidden starts and moves stay forbidden.

    Args:
        start: how often each state opened a sequence: a number, or (states,).
        transitions: how often each move was made: a number, or (states, states).
        emissions: for symbols, how often each state gave each one: a number, or (states, symbols).
            Otherwise how many observations each state gave, spread as the whole data is:
            a number, or (states,). So the prior follows the data's units.
        observations: imaginary observations to use instead. `emissions` is then the weight of
            each one in each state: a number, or (states, observations).

    >>> import markovia as mk
    >>> data = mk.Sequences(list("aab"), known_states=[0, 0, 0])
    >>> mk.fit(data, prior=Prior(emissions=1)).model.emissions.probabilities
    array([[0.6, 0.4]])
    """

    start: Any = 0
    transitions: Any = 0
    emissions: Any = 0
    observations: Any = None


class ImaginaryData:
    """A `Prior` laid out for models of one shape."""

    def __init__(self, prior: Prior, model: HMM, data: Sequences) -> None:
        if not isinstance(prior, Prior):
            raise ValueError(f"prior must be such as Prior(transitions=1), not {prior!r:.60}")
        count, family = model.n_states, model.emissions
        self.start = _counts(prior.start, "start", (count,)) * (model.start > 0)
        self.moves = _counts(prior.transitions, "transitions", (count, count))
        self.has_moves = bool(np.any(prior.transitions))
        self.is_symmetric = not any(map(np.ndim, (prior.start, prior.transitions, prior.emissions)))
        if self.has_moves and callable(
            model.operator.moves(model.operator.encode(data)).log_weights
        ):
            raise ValueError("a prior on transitions needs constant ones; these vary by step")
        if self.has_moves and not model.operator.counts_moves:
            raise ValueError(
                "a prior on transitions counts moves step by step, which has no meaning where "
                "explicit durations say how long a state lasts"
            )
        if self.has_moves and isinstance(model.operator, DenseMatrix):
            self.moves = self.moves * (model.transitions > 0)
        if prior.observations is not None:
            imagined = Observed(model, prior.observations)
            self.values = imagined.values_at(np.arange(imagined.data.n_steps))
            shape = count, len(self.values)
        elif hasattr(family, "symbols"):
            self.values, shape = counting(len(family.symbols)), (count, len(family.symbols))
        else:
            rows = np.linspace(0, data.n_steps - 1, min(data.n_steps, _MOST_ROWS)).astype(np.int64)
            values = Observed(model, data).values_at(rows)
            self.values = np.asfortranarray(values[~family.missing_rows(values)])
            each = _counts(prior.emissions, "emissions", (count,)) / max(len(self.values), 1)
            self.weights = np.tile(each, (len(self.values), 1))
            return
        self.weights = _counts(prior.emissions, "emissions", shape).T

    def _on_edges(self, model: HMM) -> tuple[Floats, Floats]:
        """The count and the log probability of each edge."""
        moves, owners = model.operator.moves(None), model.operator.owners
        assert not callable(moves.log_weights)
        ends = moves.graph.sources, moves.graph.targets
        return self.moves[
            ends if owners is None else (owners[ends[0]], owners[ends[1]])
        ], moves.log_weights

    def log_density(self, model: HMM) -> float:
        """Up to a constant."""
        terms = [(self.start, log(model.start))]
        if self.has_moves:
            terms.append(self._on_edges(model))
        if self.weights.any():
            terms.append((self.weights, model.emissions.evidence(self.values)))
        return sum(float((counts * np.where(counts > 0, logs, 0)).sum()) for counts, logs in terms)

    def added(self, model: HMM, totals: Totals) -> Totals:
        """Real statistics with the imaginary ones."""
        states, moves = totals.states, totals.moves
        if self.weights.any():
            states = add(states, model.emissions.summarise(self.values, self.weights))
        if self.has_moves:
            moves = moves + self._on_edges(model)[0]
        return Totals(totals.log_likelihood, totals.start + self.start, moves, states)


def _counts(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    counts = numbers(given, f"the prior's {name}", (0, len(shape)))
    require(counts >= 0, counts, f"the prior's {name}", "at least 0")
    if counts.ndim and counts.shape != shape:
        raise ValueError(f"the prior's {name} must be a number or have shape {shape}")
    return np.broadcast_to(counts, shape)
