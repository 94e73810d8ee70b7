"""The refusal of rows that are evidently several sequences, though they were given as one."""

import re
from collections.abc import Sequence

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data.tables.adoption import Grouping, looks_like_times
from markovia.data.tables.table import Table, name_key
from markovia.data.time.codes import irregularity
from markovia.data.time.order import sequence_numbers
from markovia.data.time.steps import ROW

MAX_ROWS, MAX_COLUMNS = 50_000, 30
"""The earliest rows, and the first columns, in which evidence is looked for."""
_is_name_of_subject = re.compile(
    r"(?:customer|cust|client|user|visitor|member|household|shopper|panelist|subscriber|account"
    r"|patient|subject|participant|person|individual|student|employee|player|animal|loan|borrower"
    r"|obligor|issuer|firm|company|ticker|permno|device|sensor|machine|engine|vehicle|station"
    r"|session|series|sequence)(?:id|no|number|key|code|name)?|[pu]?id"
).fullmatch
_is_part_of_time = re.compile(
    r".*(?:quarter|month|week|day|date|hour|minute|second|time|period|slot|interval|tick|step).*"
    r"|hr|hh|he|min|sec|ms|seq|order|n|t"
).fullmatch


class Rows:
    """The rows of a table in order of time within the sequences that it was given as.

    Args:
        grouping: the rows of each sequence as they stand.
        order: the same in order of time; None if that is no other order.
        keys: the time of each of the table's rows, and then what breaks its ties.
    """

    def __init__(
        self, table: Table, grouping: Grouping, order: Grouping, keys: Sequence[Array]
    ) -> None:
        self.table, self.grouping, self.order, self.times = table, grouping, order, keys[0]
        count = min(table.n_rows, MAX_ROWS)
        self.rows = np.arange(count) if order.rows is None else order.rows[:count]
        ends = np.append(order.offsets[order.offsets < count], count)
        self.sequences = sequence_numbers(ends)
        is_new = np.diff(self.sequences) > 0
        for key in keys:
            is_new |= key[self.rows[1:]] != key[self.rows[:-1]]
        self.moments = np.append(0, is_new.cumsum())
        """Rows share a number if they share their sequence and their time."""
        self.n_repeats = count - 1 - int(self.moments[-1])

    def refuse_several(
        self, unnamed: Sequence[int], observed: int, index: Sequence[int], is_stated: bool
    ) -> None:
        """Raise if one of the `unnamed` columns, or a fall in the times, separates sequences.

        `index` holds the levels of a pandas index, and `is_stated` says that `sort_by` was given.
        """
        table, is_one = self.table, len(self.order.offsets) == 2
        is_sorted = self.order.rows is self.grouping.rows
        if not self.n_repeats and not (irregularity(self.times[self.rows])[0] and is_one):
            if is_sorted or is_stated or not min(self.grouping.moves(self.times)):
                return
        subjects = [at for at in unnamed if at in index or _is_name_of_subject(self._name(at))]
        is_plain = not self.n_repeats and is_sorted
        others = [at for at in unnamed[:MAX_COLUMNS] if at not in subjects]
        others = [at for at in others if not is_plain or self._name(at).endswith("id")]
        rises, falls = self.grouping.moves(self.times)
        for at in [*subjects, *others]:
            is_finer_time = _is_part_of_time(self._name(at)) or looks_like_times(table, at)
            if (is_finer_time and not min(rises, falls)) or (codes := self._codes(at)) is None:
                continue
            if self._separates(at, codes, observed, is_one and at in subjects, is_stated):
                raise ValueError(self._advice(at, at in index, is_one))
        # Runs that each go one way, over the same times.
        is_in_runs = 0 < min(rises, falls) <= (rises + falls) / 4
        if (
            is_in_runs
            and 4 * self.n_repeats >= len(self.rows)
            and rises + falls >= 0.9 * (table.n_rows - len(self.order.offsets) + 1)
        ):
            times = self.grouping.of(self.times)
            turns = times[1:] < times[:-1] if rises > falls else times[1:] > times[:-1]
            turns[self.grouping.offsets[1:-1] - 1] = False
            row = self.grouping.of(np.arange(table.n_rows))[turns.argmax() + 1]
            ways = "" if table.notation else "pass them as a list, or "
            raise ValueError(
                f"{table.title}, {table.place(row)}: the times start again, so the rows are "
                f"several sequences; {ways}add a column that tells them apart and name it with "
                f"{option('by')}. {option('step', ROW)} takes them as one"
            )

    def _name(self, column: int) -> str:
        return name_key(self.table.names[column])

    def _codes(self, column: int) -> Ints | None:
        """A number for each of the table's rows; None for a column of measurements."""
        if (typed := self.table.typed(column)) is None:
            try:
                return self.table.cells(column).codes
            except ValueError:  # A column of lists.
                return None
        return None if typed.dtype.kind == "f" and (typed[:1000] % 1).any() else typed

    def _separates(
        self, column: int, codes: Array, observed: int, is_subject: bool, is_stated: bool
    ) -> bool:
        count, levels = len(self.rows), np.unique(codes[self.rows], return_inverse=True)[1]
        parts = np.unique(self.sequences * count + levels, return_inverse=True)[1]
        sizes, n_sequences = np.bincount(parts), self.sequences[-1] + 1
        # The parts must be sequences, with several rows each, that run at the same time.
        n_changes = np.count_nonzero(np.diff(parts)) + 1
        is_long = 2 * np.count_nonzero(sizes[parts] > 1) > count or self.table.n_rows > 2 * count
        if len(sizes) == n_sequences or not is_long or n_changes <= 1.5 * len(sizes):
            return False
        at_once = np.unique(self.moments * count + parts, return_counts=True)[1]
        n_left = count - len(at_once)
        if is_subject and (count >= 20 or n_left < self.n_repeats):
            return True
        # Were the column unrelated to the times, two rows at one time would share it by chance.
        in_sequence, together = np.bincount(self.sequences), np.bincount(self.moments)
        chance = (sizes * (sizes - 1.0)).sum() / (in_sequence * (in_sequence - 1.0)).sum()
        expected = chance * (together * (together - 1.0)).sum() / 2
        is_panel = 5 * self.n_repeats >= count and 20 * n_left <= self.n_repeats
        is_full = not n_left and len(at_once) == (self.moments[-1] + 1) * len(sizes) / n_sequences
        if is_panel and (expected >= 8 + 10 * n_left or (is_full and count >= 6)):
            return True
        as_given = self.grouping.of(codes)
        n_runs = np.count_nonzero(as_given[1:] != as_given[:-1]) + n_sequences
        if not is_stated and 0 < min(self.grouping.moves(self.times)) <= n_runs:
            if n_runs <= 2 * len(np.unique(codes)) * n_sequences and 2 * n_runs <= len(codes):
                return True  # The rows are sorted by this column, and within it by time.
        is_label = self.table.typed(column) is None or self._name(column).endswith("id")
        is_many = n_sequences == 1 and len(sizes) >= 10 and column != observed
        return is_label and is_many and self._persists(observed, parts)

    def _persists(self, observed: int, parts: Ints) -> bool:
        """Whether an observation is clearly nearer to the last of its part than to the last row."""
        typed = self.table.typed(observed)
        values = (self.table.cells(observed).codes if typed is None else typed)[self.rows]
        known = np.flatnonzero(~is_missing(values))
        ranks, parts = np.unique(values[known], return_inverse=True)[1], parts[known]
        order = parts.argsort(kind="stable")
        within = np.abs(np.diff(ranks[order]))[np.diff(parts[order]) == 0]
        across = np.abs(np.diff(ranks))
        if typed is None:
            within, across = within.clip(max=1), across.clip(max=1)
        if len(within) < 50 or not within.any():  # The column fixes the observation.
            return False
        error = (within.var() / len(within) + across.var() / len(across)) ** 0.5
        return bool(within.mean() < min(0.85 * across.mean(), across.mean() - 5 * error))

    def _advice(self, column: int, is_level: bool, is_one: bool) -> str:
        name, by = self.table.names[column], option("by", self.table.names[column])
        remedy = f"pass {by}" if is_one else f"add it to {option('by')}"
        if self.table.notation is None and is_one:
            remedy = f"pass Sequences.from_table(data, {by})"
        return (
            f"{self.table.title} holds several sequences over the same times, which the "
            f"{'index level' if is_level else 'column'} {name!r} separates; {remedy}. "
            f"If they are one, {option('step', ROW)} takes each row as the next step"
        )
