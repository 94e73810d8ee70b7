"""How often each run of states occurs. The counts add across pieces of data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from markovia.chain.edges import coded
from markovia.chain.fitting.ngrams import lagged, tally
from markovia.chain.fitting.tables import EMRun, fits_a_table, table_counts
from markovia.chain.likelihood import encoded, single_column
from markovia.core.checks import whole_number
from markovia.core.labels import MISSING, Labels
from markovia.core.types import Array, Data, Floats, Ints, Label
from markovia.data import Sequences, as_sequences
from markovia.data.chunked import ChunkedData

MAX_ORDER = 50
MAX_MEASURED = 20
"""More distinct fractional values than this are measurements, not states."""
LONG = 20_000
"""Arrays of this many steps are counted where they lie, since joining them would cost more."""


@dataclass(frozen=True, eq=False)
class StepCounts:
    """Each observed step with the `order` steps before it, counted. Counts add with `+`.

    >>> whole = count_steps("abba") + count_steps("cab", before="a")
    >>> whole.states, whole.totals.sum().item(), whole.starts.tolist()
    (('a', 'b', 'c'), 7.0, [1.0, 0.0, 0.0])
    """

    states: Labels
    windows: Ints
    """(distinct windows, order + 1) codes, oldest first; -1 before the start, or where missing."""
    totals: Floats
    """(distinct windows,) how often each was seen."""
    starts: Floats
    """(states,) how many sequences began in each."""

    @property
    def order(self) -> int:
        """The steps of context in a window."""
        return int(self.windows.shape[1]) - 1

    def __add__(self, other: "StepCounts") -> "StepCounts":
        states, order = self.states, min(self.order, other.order)
        if states != other.states:
            states = Labels.seen_in(np.fromiter(states + other.states, object))
        first, second = (part.with_states(states).at_order(order) for part in (self, other))
        windows = np.concatenate((first.windows, second.windows))
        totals = np.concatenate((first.totals, second.totals))
        merged = tally(windows.T, len(totals), len(states), totals)
        return StepCounts(states, *merged, first.starts + second.starts)

    def at_order(self, order: int) -> "StepCounts":
        """The counts that the same data gives at this order or a lower one."""
        if order > self.order:
            raise ValueError(f"these counts reach order {self.order}, and {order} is needed")
        if order == self.order:
            return self
        columns = self.windows.T[-order - 1 :]
        windows, totals = tally(columns, len(self.totals), len(self.states), self.totals)
        return replace(self, windows=windows, totals=totals)

    def with_states(self, states: Labels) -> "StepCounts":
        """The same counts, coded by states that include these."""
        if states == self.states:
            return self
        places = np.array([*(states.position(state, "state") for state in self.states), -1])
        starts = np.bincount(places[:-1], self.starts, len(states)).astype(np.float64)
        return StepCounts(states, places[self.windows], self.totals, starts)


def as_counts(data: Data, order: int, states: Iterable[Label] | None = None) -> StepCounts:
    """The counts of anything that a chain can be fitted to."""
    if isinstance(data, ChunkedData):
        data = count_chunks(data.in_turn(), whole_number(order, "order", 0, MAX_ORDER))
    if not isinstance(data, StepCounts):
        return count_steps(data, order, states)
    counts = data.at_order(whole_number(order, "order", 0, MAX_ORDER))
    return (
        counts if states is None else counts.with_states(Labels.of(s := [*states], len(s), "state"))
    )


def count_chunks(pieces: Iterable[tuple[Sequences, bool]], order: int = 1) -> StepCounts:
    """The counts of data that comes a piece at a time.

    With each piece comes whether its first sequence continues the last one of the piece before.
    """
    total: StepCounts | None = None
    tail: Array | None = None
    for piece, continues in pieces:
        before = tail if continues else None
        counts = count_steps(piece, order, before=before)
        total = counts if total is None else total + counts
        tail = single_column(piece)[max(piece.offsets[-2], piece.n_steps - order - 1) :].copy()
        if before is not None and piece.n_sequences == 1:
            tail = _joined(before, tail)[-order - 1 :]
    if total is None:
        raise ValueError("the data is empty")
    return total


def count_steps(
    data: Data, order: int = 1, states: Iterable[Label] | None = None, before: Data = None
) -> StepCounts:
    """Count one or many sequences, each as often as its weight.

    Args:
        states: every state, in order; by default those seen, sorted.
        before: where the first sequence continues one already counted, that one's last `order`
            steps or more.
    """
    order, is_plain = whole_number(order, "order", 0, MAX_ORDER), states is None and before is None
    if is_plain and _are_long_arrays(data):
        runs = [(values, np.array([0, len(values)])) for values in data]
        if found := _as_they_stand(runs, order):
            return found
    sequences = as_sequences(data)
    values, offsets, weights = single_column(sequences), sequences.offsets, sequences.weights
    if is_plain and sequences.orders:
        states, is_plain = sequences.labels_in(values), False
    if is_plain and weights is None and (found := _as_they_stand([(values, offsets)], order)):
        return found
    skipped = 0
    if before is not None:
        skipped = len(earlier := single_column(as_sequences(before)))
        values, offsets = _joined(earlier, values), np.append(0, offsets[1:] + skipped)
    candidates, codes = state_codes(Sequences(values) if skipped else sequences, states)
    windows, totals = _counted(codes, len(candidates), order, offsets, weights, skipped)
    firsts = codes[offsets[:-1]]
    if skipped:
        firsts[0] = MISSING
    starts = np.bincount(firsts + 1, weights, len(candidates) + 1)[1:].astype(np.float64)
    if states is None:
        return _of_those_seen(candidates, windows, totals, starts)
    return StepCounts(candidates, windows, totals, starts)


def state_codes(data: Sequences, states: Iterable[Label] | None = None) -> tuple[Labels, Ints]:
    """The states, which are those seen unless given, and each step's code; -1 if it is missing."""
    if states is not None:
        labels = Labels.of(names := list(states), len(names), "state")
        return labels, encoded(data, labels)
    labels, codes = coded(single_column(data))
    if sum(isinstance(state, float) and not state.is_integer() for state in labels) > MAX_MEASURED:
        raise ValueError(
            f"the data has {len(labels):,} different numbers, which look like measurements rather "
            "than states; put them into classes, name the states, or fit a hidden Markov model"
        )
    return labels, codes


def _joined(first: Array, second: Array) -> Array:
    alike = first.dtype.kind == second.dtype.kind
    return np.concatenate((first, second), dtype=None if alike else object)


def _are_long_arrays(data: Data) -> bool:
    return type(data) is list and all(
        type(values) is np.ndarray and values.ndim == 1 and len(values) >= LONG for values in data
    )


def _as_they_stand(runs: list[EMRun], order: int) -> StepCounts | None:
    """Count integers in a narrow range with no coding, first trying the range of a few of them."""
    if {values.dtype.kind for values, _ in runs} != {"i"}:
        return None
    steps = sum(len(values) for values, _ in runs)
    few = np.concatenate([values[:: steps // 1000 | 1] for values, _ in runs])
    for samples in ([few], [values for values, _ in runs]):
        low, high = int(min(map(np.min, samples))), int(max(map(np.max, samples)))
        low = 0 if low > 0 and (high + 1).bit_length() == (high - low + 1).bit_length() else low
        if not fits_a_table(high - low + 1, order, steps):
            break
        windows, totals, in_range = table_counts(runs, low, high - low + 1, order)
        if in_range:
            count = int(windows.max()) + 1
            firsts = np.concatenate([values[offsets[:-1]] for values, offsets in runs], dtype=int)
            starts = np.bincount(firsts - low, minlength=count).astype(np.float64)
            return _of_those_seen(range(low, low + count), windows, totals, starts)
    return None


def _counted(
    codes: Ints, count: int, order: int, offsets: Ints, weights: Floats | None, skipped: int
) -> tuple[Ints, Floats]:
    if weights is None and count and fits_a_table(count, order, len(codes)):
        windows, totals, _ = table_counts([(codes, offsets)], 0, count, order, skipped)
    else:
        lags = (lagged(codes, offsets, lag)[skipped:] for lag in range(order, -1, -1))
        per_step = None if weights is None else np.repeat(weights, np.diff(offsets))[skipped:]
        windows, totals = tally(lags, len(codes) - skipped, count, per_step)
    kept = (windows[:, -1] >= 0) & (totals > 0)
    return (windows, totals) if kept.all() else (windows[kept], totals[kept])


def _of_those_seen(
    candidates: range | Labels, windows: Ints, totals: Floats, starts: Floats
) -> StepCounts:
    seen = np.zeros(len(candidates) + 1, np.bool_)
    for column in windows.T[::-1]:
        seen[column] = True
        if seen[:-1].all():
            break
    if (seen := seen[:-1]).all():
        return StepCounts(Labels(candidates), windows, totals, starts)
    states = Labels(candidates[at] for at in seen.nonzero()[0].tolist())
    return StepCounts(states, np.append(seen.cumsum() - 1, -1)[windows], totals, starts[seen])
