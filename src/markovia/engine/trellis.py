"""The trellis: weighted paths through states over time, with no notion of a model.

A path's weight is the product of its start, its transitions, its emissions and its end. The weights
need not sum to anything. A model with memory (a higher order, durations) has several *expanded
states* for each state, and its paths run through those. A *row* is a step of the sequences laid
end to end.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.engine.cpu.simd.semirings import Number
from markovia.engine.graph import ByRow, TransitionGraph, TransitionWeights, to_planes

Summarise = Callable[[Ints, Floats], Statistics]
"""The sufficient statistics of some rows, from their expected counts (len(rows), n). A row may come
more than once, the repeats with counts of 0. It is called from several threads."""


class EmissionTable:
    """Emissions of data with few distinct values: log probabilities (values, states), at most 0."""

    def __init__(self, log_weights: Floats) -> None:
        # The first row serves the code -1, a missing observation.
        self.logs = np.zeros((len(log_weights) + 1, log_weights.shape[1]))
        self.logs[1:] = log_weights
        self._planes: dict[type[Number], Floats] = {}

    def planes(self, semiring: type[Number]) -> Floats:
        if semiring not in self._planes:
            self._planes[semiring] = to_planes(semiring, self.logs)
        return self._planes[semiring]


class LongGaps(NamedTuple):
    """The rows that are entered by a power of constant transitions, as `powers.py` explains."""

    levels: Array
    """(rows,) each is entered by 2**level transitions."""
    n_levels: int


@dataclass(slots=True)
class Trellis:
    """Every path through one or many sequences."""

    offsets: Ints
    """(sequences + 1,) the row at which each sequence begins, then the number of rows."""
    log_start: Floats
    """(expanded,) or (sequences, expanded) the log weight of starting in each, none far above 0."""
    transitions: TransitionWeights
    log_emissions: ByRow | tuple[EmissionTable, Ints]
    """Each state's log-likelihood at each row: a function, or a table and each row's code."""
    state_of: Ints | None = None
    """(expanded,) the state of each, ascending and with none left out, where they differ."""
    log_end: Floats | None = None
    """As `log_start`, for ending in each. None stands for zeros."""
    continues: bool = False
    """Whether the first sequence began in earlier data. Its start is then the boundary message at
    that data's last row, which is repeated as the first row here and is not counted again."""
    long_gaps: LongGaps | None = None
    emits_by_expanded: bool = False
    """Whether `log_emissions` has a column for each expanded state, and not for each state."""

    @property
    def emission_of(self) -> Ints | None:
        """(expanded,) the column of `log_emissions` for each, where they differ."""
        return None if self.emits_by_expanded else self.state_of

    def by_emission(self, values: Floats, axis: int = 0) -> Floats:
        """The sums over the expanded states that share a column of `log_emissions`."""
        return values if self.emits_by_expanded else self.by_state(values, axis)

    def by_row(self, max_plus: bool = False) -> "Trellis":
        """The same paths, with any `long_gaps` as transitions that vary by row. That is slower."""
        if self.long_gaps is None:
            return self
        (levels, n_levels), count = self.long_gaps, self.transitions.graph.n_expanded
        logs = self.transitions.log_powers(n_levels, max_plus).reshape(n_levels, -1)
        complete = TransitionGraph(count, *np.divmod(np.arange(count**2), count))
        varying = TransitionWeights(complete, lambda rows: logs[levels[rows]])
        return replace(self, transitions=varying, long_gaps=None)

    def log_emissions_at(self, rows: Ints) -> Floats:
        """(len(rows), expanded)"""
        if callable(self.log_emissions):
            logs = self.log_emissions(rows)
        else:
            table, codes = self.log_emissions
            logs = table.logs[codes[rows] + 1]
        return logs if self.emission_of is None else logs[:, self.emission_of]

    def by_state(self, values: Floats, axis: int = 0, add: np.ufunc = np.add) -> Floats:
        """The sums over each state's expanded states, which lie along `axis`."""
        if self.state_of is None:
            return values
        firsts = np.searchsorted(self.state_of, np.arange(self.state_of[-1] + 1))
        return np.asarray(add.reduceat(values, firsts, axis))


class Messages(NamedTuple):
    """log α without the row's own emission, or log β, at every row."""

    relative: Floats
    """(rows, expanded) up to a constant in each row, which keeps their differences precise."""
    constants: Floats
    """(rows,) those constants."""


class BoundaryMessage(NamedTuple):
    """What one chunk of data passes to its neighbour, at the row that they share."""

    log_likelihoods: Floats
    """(sequences,) as `log_likelihoods` gives them. Meaningful only forwards."""
    message: Floats
    """(expanded,) the neighbour's `log_start`, or going backward its `log_end`. At most 0."""
    log_scale: float
    """The constant taken out of `message`, which the neighbour's log-likelihood therefore lacks."""


class ExpectedCounts(NamedTuple):
    """The result of the E step. With `by_sequence`, plain counts have a first axis of sequences."""

    log_likelihoods: Floats
    """(sequences,) not weighted."""
    start: Floats
    """(expanded,)"""
    transitions: Statistics
    """(edges,), or the sum of what `summarise_transitions` returned."""
    emissions: Statistics
    """(values + 1, states) for an `EmissionTable`, with missing first. Otherwise the sum of what
    `summarise_emissions` returned, or None without it."""
    in_long_gaps: Floats | None = None
    """(edges,) the transitions into the rows of `LongGaps`, which `transitions` leaves out. They
    are not counted `by_sequence`."""


class StackedTrellis(NamedTuple):
    """Many models with a full matrix each, and the sequences that each explains."""

    log_chains: Floats
    """(models, 1 + states, states) the start, and then the transitions."""
    log_emissions: Floats
    """(models * states, distinct observations)"""
    distinct: Ints
    """(rows,) which of those observations each row has."""
    offsets: Ints
    weights: Floats
    """(sequences,) how many times each is counted."""
    firsts: Ints
    """(models,) the first of each model's sequences, which follow one another."""
    n_sequences: int
    """Those of one model."""
    longest: int
    """The most rows in a sequence."""


class StackedCounts(NamedTuple):
    """The E step of a `StackedTrellis`, with each sequence counted by its weight."""

    log_likelihoods: Floats
    """(models,)"""
    chains: Floats
    """The expected first states and transitions, in the shape of `log_chains`."""
    responsibilities: Floats
    """In the shape of `log_emissions`: summed over the rows that have each observation."""


def accuracy_trellis(trellis: Trellis, posterior: Floats) -> Trellis:
    """The trellis in which a feasible path's log weight is its expected count of correct states."""
    log_emissions = replace(trellis, state_of=None).log_emissions_at
    logs = trellis.transitions.log_weights
    if trellis.emits_by_expanded:
        posterior = posterior[:, trellis.state_of]
    allowed = (lambda rows: _feasible(logs(rows))) if callable(logs) else _feasible(logs)
    return replace(
        trellis,
        log_start=_feasible(trellis.log_start),
        transitions=TransitionWeights(trellis.transitions.graph, allowed),
        log_emissions=lambda rows: posterior[rows] + _feasible(log_emissions(rows)),
    )


def _feasible(logs: Floats) -> Floats:
    return np.where(logs > -np.inf, 0.0, logs)
