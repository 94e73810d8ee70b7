"""N-gram counts, the sufficient statistics of a chain. They add across chunks of data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from markovia.chain.edges import encode_states, join_states
from markovia.chain.likelihood import encoded, gaps_of, single_column
from markovia.chain.ngrams import lagged, tally, with_gaps
from markovia.chain.states import Names, state_labels
from markovia.core.checks import whole_number
from markovia.core.identifiers import refuse_identifiers
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, Labels
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.data.sequences import ChunkedData, with_ordered_times
from markovia.data.time.values import Times

MAX_ORDER = 50
MAX_FRACTIONAL_STATES = 20
"""More distinct fractional values than this are measurements, not states."""
MIN_UNJOINED_STEPS = 20_000
"""Arrays of this many steps are counted in place, since joining them would cost more."""
BLOCK = 1024
STEPS_PER_THREAD = 200_000
COPIES = 4
"""A small histogram has several copies, so that repeats of one state do not stall on one cell."""

Batch = tuple[Array, Ints]
"""Sequences of integers end to end, and their offsets."""


@dataclass(frozen=True, eq=False)
class StepCounts:
    """The count of each observed step with the `order` steps before it, from `count_steps`.

    Counts add with `+`, and `fit_chain` takes them in place of data.

    >>> whole = count_steps("abba") + count_steps("cab", before="a")
    >>> whole.states, whole.counts.sum().item(), whole.starts.tolist()
    (('a', 'b', 'c'), 7.0, [1.0, 0.0, 0.0])
    """

    states: Labels
    ngrams: Ints
    """(distinct n-grams, order + 1) codes, oldest first; -1 before the start, or where missing."""
    counts: Floats
    """(distinct n-grams,) how often each was seen."""
    starts: Floats
    """(states,) how many sequences began in each."""
    step: str | None = None
    """That of the data's times."""

    @property
    def order(self) -> int:
        """The steps of context in an n-gram."""
        return int(self.ngrams.shape[1]) - 1

    def __add__(self, other: "StepCounts") -> "StepCounts":
        states, order = self.states, min(self.order, other.order)
        if states != other.states:
            states = Labels.seen_in(np.fromiter(states + other.states, object))
        first, second = (term.with_states(states).at_order(order) for term in (self, other))
        ngrams = np.concatenate((first.ngrams, second.ngrams))
        counts = np.concatenate((first.counts, second.counts))
        merged = tally(ngrams.T, len(counts), len(states), counts)
        return StepCounts(states, *merged, first.starts + second.starts, self.step or other.step)

    def at_order(self, order: int) -> "StepCounts":
        """The counts that the same data gives at this order or a lower one."""
        if order > self.order:
            raise ValueError(f"these counts reach order {self.order}, and {order} is needed")
        if order == self.order:
            return self
        columns = self.ngrams.T[-order - 1 :]
        ngrams, counts = tally(columns, len(self.counts), len(self.states), self.counts)
        return replace(self, ngrams=ngrams, counts=counts)

    def with_states(self, states: Labels) -> "StepCounts":
        """The same counts, coded by states that include these."""
        if states == self.states:
            return self
        positions = np.array([*(states.position(state, "state") for state in self.states), -1])
        starts = np.bincount(positions[:-1], self.starts, len(states)).astype(np.float64)
        return replace(self, states=states, ngrams=positions[self.ngrams], starts=starts)


def as_counts(data: Data, order: int, states: Names = None) -> StepCounts:
    """The counts of anything that a chain can be fitted to."""
    order = whole_number(order, "order", 0, MAX_ORDER)
    if isinstance(data, ChunkedData):
        data = count_chunks(data.in_turn(), order)
    if not isinstance(data, StepCounts):
        data = count_steps(data, order, states)
    if states is None:  # Weights may be small, but each n-gram was seen at least once.
        refuse_identifiers(len(data.states), max(data.counts.sum(), len(data.counts)), "states")
    statistics: StepCounts = data.at_order(order)
    return statistics if states is None else statistics.with_states(state_labels(states))


def count_chunks(chunks: Iterable[tuple[Sequences, bool]], order: int = 1) -> StepCounts:
    """The counts of data that comes in chunks.

    With each chunk comes whether its first sequence continues the last one of the chunk before.
    """
    total: StepCounts | None = None
    tail: Sequences | None = None
    for chunk, continues in chunks:
        before = tail if continues else None
        statistics = count_steps(chunk, order, before=before)
        total = statistics if total is None else total + statistics
        tail = _tail(chunk, order + 1)
        if before is not None and chunk.n_sequences == 1:
            tail = _tail(_joined(before, tail), order + 1)
    if total is None:
        raise ValueError("the data is empty")
    return total


def _tail(data: Sequences, steps: int) -> Sequences:
    """A copy of the last steps of the last sequence."""
    return data.slice([max(data.offsets[-2], data.n_steps - steps)], [data.n_steps])


def _joined(before: Sequences, data: Sequences) -> Sequences:
    """The states and times of `data`, with its first sequence continuing the one `before`."""
    values = join_states(single_column(before), single_column(data))
    joined = Sequences(values, np.diff(data.offsets[1:] + before.n_steps, prepend=0))
    if before.times is None or data.times is None:
        return joined
    times = Times(np.append(before.times, data.times), data.time_zone)
    return with_ordered_times(joined, times, data.step)


def count_steps(
    data: Data, order: int = 1, states: Names = None, before: Data = None
) -> StepCounts:
    """Count the n-grams of one or many sequences, each as often as its weight.

    A step that is absent from the times counts as a missing one.

    Args:
        states: every state, in order; by default those seen, sorted.
        before: where the first sequence continues one already counted, that one's last `order`
            steps or more. If both have times, a gap may lie between them.
    """
    order, is_plain = whole_number(order, "order", 0, MAX_ORDER), states is None and before is None
    if is_plain and type(data) is list and all(map(_is_long_array, data)):
        batches = [(values, np.array([0, len(values)])) for values in data]
        if statistics := _count_integers(batches, order):
            return statistics
    sequences = as_sequences(data)
    values, offsets, weights = single_column(sequences), sequences.offsets, sequences.weights
    if is_plain and sequences.orders:
        states, is_plain = sequences.labels_in(values), False
    is_plain = is_plain and weights is None and sequences.gaps is None
    if is_plain and (statistics := _count_integers([(values, offsets)], order)):
        return replace(statistics, step=sequences.step) if sequences.step else statistics
    whole = sequences if before is None else _joined(as_sequences(before), sequences)
    candidates, codes = state_codes(whole, states)
    firsts, skipped = codes[whole.offsets[:-1]], whole.n_steps - sequences.n_steps
    if skipped:
        firsts[0] = MISSING
        skipped += np.minimum(gaps_of(whole)[:skipped], order).sum().item()
    codes, offsets = with_gaps(codes, whole.offsets, whole.gaps, order)
    ngrams, counts = _count_codes(codes, len(candidates), order, offsets, weights, skipped)
    starts = np.bincount(firsts + 1, weights, len(candidates) + 1)[1:].astype(np.float64)
    if states is None:
        return replace(_seen_only(candidates, ngrams, counts, starts), step=sequences.step)
    return StepCounts(candidates, ngrams, counts, starts, sequences.step)


def state_codes(data: Sequences, states: Names = None) -> tuple[Labels, Ints]:
    """The states, which are those seen unless given, and each step's code; -1 if it is missing."""
    if states is not None:
        labels = state_labels(states)
        return labels, encoded(data, labels)
    labels, codes = encode_states(single_column(data))
    n_fractional = sum(isinstance(state, float) and not state.is_integer() for state in labels)
    if n_fractional > MAX_FRACTIONAL_STATES:
        raise ValueError(
            f"the data has {len(labels):,} different numbers, which look like measurements rather "
            "than states; put them into classes, name the states, or fit a hidden Markov model"
        )
    return labels, codes


def _is_long_array(values: Data) -> bool:
    return type(values) is np.ndarray and values.ndim == 1 and len(values) >= MIN_UNJOINED_STEPS


def _count_integers(batches: list[Batch], order: int) -> StepCounts | None:
    """Count integers in a narrow range without encoding. A subsample's range is tried first."""
    if {values.dtype.kind for values, _ in batches} != {"i"}:
        return None
    steps = sum(len(values) for values, _ in batches)
    subsample = np.concatenate([values[:: steps // 1000 | 1] for values, _ in batches])
    for samples in ([subsample], [values for values, _ in batches]):
        low, high = int(min(map(np.min, samples))), int(max(map(np.max, samples)))
        low = 0 if low > 0 and (high + 1).bit_length() == (high - low + 1).bit_length() else low
        if not _fits_histogram(high - low + 1, order, steps):
            break
        ngrams, counts, in_range = _histogram(batches, low, high - low + 1, order)
        if in_range:
            n_states = int(ngrams.max()) + 1
            firsts = np.concatenate([codes[offsets[:-1]] for codes, offsets in batches], dtype=int)
            starts = np.bincount(firsts - low, minlength=n_states).astype(np.float64)
            return _seen_only(range(low, low + n_states), ngrams, counts, starts)
    return None


def _count_codes(
    codes: Ints, n_states: int, order: int, offsets: Ints, weights: Floats | None, skipped: int
) -> tuple[Ints, Floats]:
    if weights is None and n_states and _fits_histogram(n_states, order, len(codes)):
        ngrams, counts, _ = _histogram([(codes, offsets)], 0, n_states, order, skipped)
    else:
        lags = (lagged(codes, offsets, lag)[skipped:] for lag in range(order, -1, -1))
        per_step = None if weights is None else np.repeat(weights, np.diff(offsets))[skipped:]
        ngrams, counts = tally(lags, len(codes) - skipped, n_states, per_step)
    kept = (ngrams[:, -1] >= 0) & (counts > 0)
    return (ngrams, counts) if kept.all() else (ngrams[kept], counts[kept])


def _seen_only(states: range | Labels, ngrams: Ints, counts: Floats, starts: Floats) -> StepCounts:
    seen = np.zeros(len(states) + 1, np.bool_)
    seen[ngrams] = True  # Code -1 falls in the spare last place.
    if (seen := seen[:-1]).all():
        return StepCounts(Labels(states), ngrams, counts, starts)
    kept = Labels(states[at] for at in seen.nonzero()[0].tolist())
    return StepCounts(kept, np.append(seen.cumsum() - 1, -1)[ngrams], counts, starts[seen])


def _fits_histogram(n_states: int, order: int, steps: int) -> bool:
    """Whether a cell for every possible n-gram is in proportion to the data."""
    cells = 1 << n_states.bit_length() * (order + 1)
    return cells <= min(4 * steps + 4096, 2**24) and steps < 2**32


def _histogram(
    batches: list[Batch], low: int, n_states: int, order: int, skipped: int = 0
) -> tuple[Ints, Floats, bool]:
    """The n-grams of the values less `low`, their counts, and whether all values were in range.

    The range is the `n_states` codes from 0, and any more that take no more bits. -1 is out of
    range, but is counted properly as a missing step. The first `skipped` steps are context only.
    An n-gram's cell is its codes, each plus 1, packed side by side in `bits` bits each.
    """
    bits, steps = n_states.bit_length(), sum(len(values) for values, _ in batches)
    batches = [(np.ascontiguousarray(values, np.int64), offsets) for values, offsets in batches]
    cells = 1 << bits * (order + 1)
    n_threads = max(1, min(get_threads(), steps // max(STEPS_PER_THREAD, cells)))
    tables = np.zeros((n_threads, COPIES if cells <= 1024 else 1, cells + 16), np.uint32)

    def count_on_thread(thread: int) -> int:
        used, keys = 0, np.empty(BLOCK, np.uint32)
        for batch in batches:
            size = len(batch[0]) - skipped
            begin = skipped + size * thread // n_threads
            end = skipped + size * (thread + 1) // n_threads
            used |= _count(batch, (low, bits, order), (begin, end), keys, tables[thread])
        return used

    in_range = not any(used >> bits for used in parallel_map(count_on_thread, range(n_threads)))
    table, *others = tables.reshape(-1, cells + 16)
    for other in others:
        table += other
    keys = (table != 0).nonzero()[0]
    columns = keys >> np.arange(bits * order, -1, -bits)[:, None]
    columns &= (1 << bits) - 1
    columns -= 1
    return columns.T, table.take(keys).astype(np.float64), in_range


@lean_kernel
def _count(
    batch: Batch, packing: tuple[int, int, int], bounds: tuple[int, int], keys: Array, tables: Array
) -> int:
    """Count the steps within `bounds`. Returns every bit that a code, or a code plus 1, used."""
    (values, offsets), (low, bits, order) = batch, packing
    used, sequence, mask = 0, 0, (1 << bits) - 1
    for begin in range(bounds[0], bounds[1], BLOCK):
        size = min(BLOCK, bounds[1] - begin)
        latest = values[begin : begin + size]
        for at in range(size):
            used |= (latest[at] - low) | (latest[at] - low + 1)
            keys[at] = (latest[at] - low + 1) & mask
        for lag in range(1, order + 1):
            absent = max(lag - begin, 0)
            earlier, later = values[begin + absent - lag :], keys[absent:]
            for at in range(size - absent):
                later[at] |= ((earlier[at] - low + 1) & mask) << bits * lag
        # The first steps of a sequence take no context from the sequence before it.
        while offsets[sequence + 1] <= begin:
            sequence += 1
        for first in offsets[sequence:]:
            if first >= begin + size:
                break
            for step in range(max(first, begin), min(first + order, begin + size)):
                keys[step - begin] &= (1 << bits * (step - first + 1)) - 1
        last = len(tables) - 1
        for turn in range(size // COPIES):
            for copy in range(COPIES):
                tables[np.uint64(copy & last), keys[np.uint64(turn * COPIES + copy)]] += 1
        for at in range(size - size % COPIES, size):
            tables[0, keys[at]] += 1
    return used
