"""The E step of Baum-Welch (Baum, Petrie, Soules and Weiss, 1970).

Forward-backward gives the responsibilities γ and the expected transitions ξ, a block of rows at a
time. Each component of the model reduces its own to sufficient statistics, which add across blocks,
chunks and workers. `engine/reference.py` has the textbook's form of γ and ξ, and
`learning/em/m_step.py` the M step.
"""

from typing import NamedTuple

from markovia import engine
from markovia.core.logs import weighted_sum
from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats, Ints
from markovia.emissions.observations import encoded_codes
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.transitions.histories import Histories
from markovia.transitions.observed_start import ObservedStart
from markovia.transitions.stationary_start import StationaryStart


class SufficientStatistics(NamedTuple):
    """The result of an E step, with each sequence counted by its weight."""

    log_likelihood: float
    start: Statistics
    """For a plain start, (states,) the expected number of sequences that begin in each."""
    transitions: Statistics
    """For constant transitions, (edges,) the expected count of each."""
    emissions: Statistics
    """The family's statistics, and (states,) the sum of each state's responsibilities."""
    in_long_gaps: Floats | None = None
    """(edges,) the part of `transitions` that lies in long gaps, if there are any."""


def e_step(
    model: Model, encoded: EncodedData, trellis: engine.Trellis, log_scale: float | None = None
) -> SufficientStatistics:
    """The E step on encoded data.

    If its last sequence goes on in another chunk, `log_scale` is this chunk's part of that
    sequence's log-likelihood.
    """
    emissions, operator, weights = model.emissions, model.expanded, encoded.data.weights

    def emission_statistics(rows: Ints, responsibilities: Floats) -> Statistics:
        return emissions.sufficient_statistics(
            encoded.values_at(rows), responsibilities, encoded.no_missing
        )

    transition_statistics, from_total = operator.counter(encoded.design)
    log_likelihoods, first_states, transitions, emitted, in_long_gaps = engine.expected_counts(
        trellis, weights, emission_statistics, transition_statistics
    )
    transitions = from_total(transitions)
    if encoded.coded is not None:  # The engine has counted each code; the first is "missing".
        emitted = emissions.sufficient_statistics(
            encoded_codes(encoded.coded[1]), emitted[1:], True
        )
    if isinstance(operator, Histories) and not callable(trellis.transitions.log_weights):
        transitions = operator.first_order_counts(transitions)
        in_long_gaps = None if in_long_gaps is None else operator.first_order_counts(in_long_gaps)
    if encoded.start_design is not None:
        first_states = first_states[None]
        if len(log_likelihoods) > 1 and not isinstance(model.start_model, ObservedStart):
            first_states = engine.expected_counts(trellis, weights, by_sequence=True).start
    start = model.start_model.statistics(encoded.start_design, trellis.by_state(first_states, -1))
    if isinstance(model.start_model, StationaryStart):
        start, transitions = None, add(transitions, start)
    if log_scale is not None:
        log_likelihoods[-1] = log_scale
    total, transitions = weighted_sum(log_likelihoods, weights), add(transitions, in_long_gaps)
    return SufficientStatistics(total, start, transitions, emitted, in_long_gaps)
