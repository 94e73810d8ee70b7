"""The refusal of rows that are evidently several sequences, though they were given as one.

A column separates sequences if its values run side by side in time, and one more thing shows it:
its name; that it tells apart the rows of each time; that the times start again with each value;
or that the observations persist within its values. A mere category shows none of these.
"""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data.tables.adoption import looks_like_times
from markovia.data.tables.ordering import Grouping
from markovia.data.tables.table import Table, name_key
from markovia.data.time.codes import irregularity
from markovia.data.time.order import sequence_numbers
from markovia.data.time.steps import ROW

SAMPLE_ROWS, MAX_COLUMNS = 50_000, 30
"""About how many rows are looked at, and how many columns whose names say nothing."""
MANY_VALUES = 10
"""A column with fewer is more likely a category, which may well bear on the observations."""
_is_name_of_subject = re.compile(
    r"(?:customer|cust|client|user|visitor|member|household|shopper|panelist|subscriber|account"
    r"|patient|subject|participant|person|individual|student|employee|animal|loan|borrower"
    r"|obligor|issuer|firm|company|ticker|permno|sensor|machine|engine|vehicle|station|series)"
    r"(?:id|no|number|key|code|name)?|(?:[pu]|session|device|player|sequence|unit)?id"
).fullmatch
_is_name_of_label = re.compile(r"(?:id|no|nr|num|key|code)$").search
_is_part_of_time = re.compile(
    r".*(?:quarter|month|week|day|date|hour|minute|second|time|period|slot|interval|step).*"
    r"|hr|he|min|sec|ms|seq|sequence|order|tick|n|t"
).fullmatch


class Interleaving:
    """The evidence that the rows of a table are more sequences than they were given as.

    Args:
        given: the rows of each sequence as they stand.
        ordered: the same in order of time; the same object if they were so.
        keys: the time of each of the table's rows, and then what breaks its ties.
        observed: an observed column.
        is_stated: whether the user named `sort_by`, and so expects rows to be out of order.
    """

    def __init__(
        self,
        table: Table,
        given: Grouping,
        ordered: Grouping,
        keys: Sequence[Array],
        observed: int,
        is_stated: bool,
    ) -> None:
        self.table, self.given, self.ordered, self.keys = table, given, ordered, keys
        self.observed, self.is_stated = observed, is_stated
        self.n_sequences = len(given.offsets) - 1
        self.moves = (1, 0) if ordered is given else given.moves(keys[0])
        self.n_turns = min(self.moves)
        """How often the times go against their usual direction."""

    def refuse(self, unnamed: Sequence[int], index: Collection[int]) -> None:
        """Raise if there is enough. Of the `unnamed` columns, `index` are a pandas index."""
        if unnamed and (columns := self._separating(unnamed, index)):
            raise self._error(columns, "index level" if columns[0] in index else "column")
        is_in_runs = 0 < 4 * self.n_turns <= sum(self.moves) >= 0.9 * self.given.n_pairs
        if is_in_runs and 4 * self._n_repeats >= self.table.n_rows:
            raise self._restart()

    @cached_property
    def _is_later(self) -> Array:
        """(rows - 1,) in order of time, whether the next row has another sequence or time."""
        is_later = np.any([key[1:] != key[:-1] for key in map(self.ordered.of, self.keys)], axis=0)
        is_later[self.ordered.offsets[1:-1] - 1] = True
        return np.asarray(is_later)

    @cached_property
    def _n_repeats(self) -> int:
        return len(self._is_later) - int(np.count_nonzero(self._is_later))

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        """In order of time, each row's sequence, and a number for its sequence and time."""
        return sequence_numbers(self.ordered.offsets), np.append(0, self._is_later.cumsum())

    def _name(self, column: int) -> str:
        return name_key(self.table.names[column])

    def _separating(self, unnamed: Sequence[int], index: Collection[int]) -> Sequence[int]:
        is_one = self.n_sequences == 1
        subjects = [at for at in unnamed if at in index or _is_name_of_subject(self._name(at))]
        others = [at for at in unnamed[:MAX_COLUMNS] if at not in subjects]
        if not (self._n_repeats or self.n_turns):
            # Other columns are read only if the times are those of one log of events.
            subjects *= is_one
            others *= is_one and irregularity(self.keys[0])[0]
        candidates = {}
        for at in (*subjects, *others):
            is_time = _is_part_of_time(self._name(at)) or looks_like_times(self.table, at)
            if (self.n_turns or not is_time) and (codes := self._codes(at)) is not None:
                candidates[at] = codes
                if self._separates(at, codes, is_one and at in subjects):
                    return [at]
        for pair in combinations(list(candidates)[:5], 2) if self._n_repeats else ():
            first, second = (candidates[at] for at in pair)
            if self._sample(first * 1_000_003 + second).is_panel():
                return pair
        return ()

    def _codes(self, column: int) -> Ints | None:
        """An integer for each of the table's rows; None for a column of measurements or lists."""
        if (typed := self.table.typed(column)) is None:
            try:
                return self.table.cells(column).codes.astype(np.int64, copy=False)
            except ValueError:
                return None
        is_float = typed.dtype.kind == "f"
        if is_float and not (np.isfinite(typed).all() and (typed == typed.round()).all()):
            return None
        return (typed.clip(-1e18, 1e18) if is_float else typed).astype(np.int64, copy=False)

    def _sample(self, codes: Ints) -> "_Sample":
        """The earliest rows; or, where the values are many, all the rows of some of them."""
        codes, share = self.ordered.of(codes), len(codes) // SAMPLE_ROWS
        steps = np.arange(min(len(codes), 2 * SAMPLE_ROWS))
        if share > 1 and len(np.unique(np.random.default_rng(0).choice(codes, 5000))) > 1000:
            steps = np.flatnonzero((codes * 2_654_435_761 >> 16) % min(share, 200) == 0)
        return _Sample(steps, *(column[steps] for column in (*self._places, codes)))

    def _separates(self, column: int, codes: Ints, is_subject: bool) -> bool:
        if not (sample := self._sample(codes)).runs_side_by_side():
            return False
        if (is_subject and (len(codes) >= 20 or self._n_repeats)) or sample.is_panel():
            return True
        is_many = len(sample.sizes) >= MANY_VALUES and self.n_sequences == 1
        if self.n_turns and (is_many or not self.is_stated):
            is_change = np.diff(self.given.of(codes)) != 0
            is_sorted = is_change.sum() <= min(3 * self.n_turns + self.n_sequences, len(codes) / 2)
            if is_sorted and is_change[self._turns()].mean() > 0.9:
                return True
        is_label = self.table.typed(column) is None or _is_name_of_label(self._name(column))
        if not (is_many and is_label) or column == self.observed:
            return False
        typed = self.table.typed(self.observed)
        values = self.table.cells(self.observed).codes if typed is None else typed
        return sample.persists(self.ordered.of(values)[sample.steps], typed is None)

    def _turns(self) -> Ints:
        """The positions, as the rows stand in their sequences, after which the times turn back."""
        times, (rises, falls) = self.given.of(self.keys[0]), self.moves
        turns = times[1:] < times[:-1] if rises > falls else times[1:] > times[:-1]
        turns[self.given.offsets[1:-1] - 1] = False
        return np.flatnonzero(turns)

    def _error(self, columns: Sequence[int], noun: str) -> ValueError:
        names = [self.table.names[at] for at in columns]
        remedy = f"pass {option('by', ','.join(names))}"
        if self.n_sequences > 1:
            remedy = f"add {'it' if len(names) == 1 else 'them'} to {option('by')}"
        elif self.table.notation is None:
            remedy = f"pass Sequences.from_table(data, {option('by', ','.join(names))})"
        which = f"{noun} {names[0]!r} separates"
        if len(names) > 1:
            which = f"{noun}s {names[0]!r} and {names[1]!r} separate"
        return ValueError(
            f"{self.table.title} holds several sequences over the same times, which the {which}; "
            f"{remedy}. {_if_one()}"
        )

    def _restart(self) -> ValueError:
        row = self.given.of(np.arange(self.table.n_rows))[self._turns()[0] + 1]
        as_list = "" if self.table.notation else "pass them as a list, or "
        return ValueError(
            f"{self.table.title}, {self.table.place(row)}: the times start again, so the rows are "
            f"several sequences; {as_list}add a column that tells them apart and name it with "
            f"{option('by')}. {_if_one()}"
        )


class _Sample:
    """Some rows in order of time, and the parts into which a column divides their sequences."""

    def __init__(self, steps: Ints, sequences: Ints, moments: Ints, codes: Ints) -> None:
        self.steps, self.count = steps, len(steps)
        self.sequences, self.moments = _ranks(sequences), _ranks(moments)
        self.parts = _ranks(self.sequences * self.count + _ranks(codes))
        self.sizes = np.bincount(self.parts)

    def runs_side_by_side(self) -> bool:
        """Whether the parts have several rows each, and take turns."""
        n_runs = np.count_nonzero(np.diff(self.parts)) + 1
        return bool(n_runs > 1.5 * len(self.sizes) and len(self.sizes) > self.sequences[-1] + 1)

    def is_panel(self) -> bool:
        """Whether rows share their times, but those of one part do so far less than by chance."""
        together, in_sequence = np.bincount(self.moments), np.bincount(self.sequences)
        n_repeats = self.count - len(together)
        n_left = self.count - len(np.unique(self.moments * self.count + self.parts))
        if 5 * n_repeats < self.count or 20 * n_left > n_repeats or not self.runs_side_by_side():
            return False
        by_chance = _pairs(together) * _pairs(self.sizes) / _pairs(in_sequence)
        is_complete = not n_left and (together == len(self.sizes) / len(in_sequence)).all()
        return bool(by_chance >= 8 + 10 * n_left or (is_complete and self.count >= 6))

    def persists(self, values: Array, are_symbols: bool) -> bool:
        """Whether an observation is clearly nearer to the last of its part than to the last row."""
        known = np.flatnonzero(~is_missing(values))
        ranks, order = _ranks(values[known]), self.parts[known].argsort(kind="stable")
        within = np.abs(np.diff(ranks[order]))[np.diff(self.parts[known][order]) == 0]
        across = np.abs(np.diff(ranks))
        if are_symbols:
            within, across = within.clip(max=1), across.clip(max=1)
        if len(within) < 50 or not within.any():  # A product fixes its brand.
            return False
        error = (within.var() / len(within) + across.var() / len(across)) ** 0.5
        return bool(within.mean() < min(0.85 * across.mean(), across.mean() - 5 * error))


def _if_one() -> str:
    return f"If they are one, {option('step', ROW)} takes each row as the next step"


def _ranks(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _pairs(sizes: Ints) -> float:
    return float((sizes * (sizes - 1.0)).sum() / 2)
