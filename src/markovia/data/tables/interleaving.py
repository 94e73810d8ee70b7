"""The refusal of rows that are evidently several sequences, though they were given as one.

A column whose values alternate in time separates sequences if any of these holds:

1. Times are repeated, but hardly ever within one of its values. The table is a panel.
2. As the rows stand, the times start again where its value changes.
3. An observation is predicted better by the last one with its value than by the previous row.
   Where neither predicts better, a name such as "customer" decides, unless the rows lie on a grid.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Floats, Ints
from markovia.data.tables.ordering import Grouping
from markovia.data.tables.table import Table, name_key
from markovia.data.tables.timing import looks_like_times
from markovia.data.time.codes import irregularity
from markovia.data.time.steps import ROW

SAMPLE_ROWS, MAX_COLUMNS = 50_000, 30
"""About how many rows are looked at, and how many columns whose names say nothing."""
MANY_VALUES = 10
"""A column with fewer may well be a category that bears on the observations."""
N_CLASSES = 6
"""To compare predictions, the observations are put into at most so many classes."""
_is_name_of_subject = re.compile(
    r"(?:cust(?:omer)?|cliente?|kunde|household|hh|shopper|member|account|patient|subject|person"
    r"|participant|animal|loan|firm|company|ticker|sensor|machine|vehicle|station|series)"
    r"(?:id|no|number|code|name)?|(?:user|session|device|unit)?id"
).fullmatch
_is_part_of_time = re.compile(
    r"quarter|month|week|day|date|hour|minute|second|time|period|slot|interval|step"
    r"|^(?:hr|he|min|sec|ms|seq|sequence|order|tick|n|t|q|qtr|m|mon?|wk|half|shift)$"
).search


class Interleaving:
    """The evidence that the rows of a table are more sequences than they were given as.

    Args:
        given: the rows of each sequence as they stand.
        ordered: the same in order of time; the same object if they were so.
        keys: the time of each of the table's rows, and then what breaks its ties.
        is_stated: whether the user named `sort_by`, and so expects rows to be out of order.
    """

    def __init__(
        self, table: Table, given: Grouping, ordered: Grouping, keys: list[Array], is_stated: bool
    ) -> None:
        self.table, self.given, self.ordered, self.is_stated = table, given, ordered, is_stated
        self.times, self.is_one = keys[0], len(given.offsets) == 2
        self.is_tied = np.all([key[1:] == key[:-1] for key in map(ordered.of, keys)], axis=0)
        """(rows - 1,) in order of time, whether the next row has the same sequence and time."""
        self.is_tied[given.offsets[1:-1] - 1] = False
        self.has_many_ties = 4 * np.count_nonzero(self.is_tied) >= table.n_rows
        directions = () if ordered is given else given.directions(keys[0])
        self.restarts: Ints = min(map(np.flatnonzero, directions), key=len, default=np.arange(0))
        """The rows, as they stand, after which the times go against their usual direction."""

    def refuse(self, unnamed: Sequence[int], observed: int) -> None:
        """Raise if some of the `unnamed` columns separate sequences, or the times start again."""
        table, n_restarts = self.table, len(self.restarts)
        if_one = f"If they are one, {option('step', ROW)} takes each row as the next step"
        if names := [table.names[at] for at in self._separating(unnamed, observed)]:
            noun = "index level" if names[0] in table.index else "column"
            which = f"{noun} {names[0]!r}" + "".join(f", with {name!r}," for name in names[1:])
            by = option("by", ",".join(names))
            remedy = f"pass {by}" if table.notation else f"pass Sequences.from_table(data, {by})"
            raise ValueError(
                f"{table.title} holds several sequences over the same times, which the {which} "
                f"separates; {remedy if self.is_one else 'add it to ' + option('by')}. {if_one}"
            )
        if n_restarts and self.has_many_ties:
            n_changes = sum(self.given.changes(self.times))
            if n_changes >= max(4 * n_restarts, 0.9 * self.given.n_pairs):
                row = self.given.of(np.arange(table.n_rows))[self.restarts[0] + 1]
                as_list = "" if table.notation else "pass them as a list, or "
                raise ValueError(
                    f"{table.title}, {table.place(row)}: the times start again, so the rows are "
                    f"several sequences; {as_list}add a column that tells them apart and name it "
                    f"with {option('by')}. {if_one}"
                )

    def _separating(self, unnamed: Sequence[int], observed: int) -> Sequence[int]:
        """One column or a pair; none if there is no evidence."""
        table, names = self.table, {at: name_key(self.table.names[at]) for at in unnamed}
        named = [a for a in names if table.names[a] in table.index or _is_name_of_subject(names[a])]
        others = [at for at in unnamed[:MAX_COLUMNS] if at not in named]
        is_regular = False
        if (named or others) and not len(self.restarts) and not self.has_many_ties:
            # Rows that fill a regular grid are one sequence, short of both a name and evidence.
            is_regular = self.is_one and not irregularity(self.times)[0]
        if not (self.is_tied.any() or len(self.restarts)):
            named *= self.is_one
            others *= self.is_one and not is_regular
        candidates: dict[int, Ints] = {}
        gains: dict[int, float] = {}
        for at in (*named, *others):
            is_time = _is_part_of_time(names[at]) or looks_like_times(table, at)
            if (is_time and not len(self.restarts)) or (codes := _codes(table, at)) is None:
                continue
            steps, parts = self._divided(candidates.setdefault(at, codes))
            if not _alternate(parts):
                continue
            if self._is_panel(steps, parts) or self._starts_again(codes, parts):
                return [at]
            if self.is_one and (at in named or at != observed):
                gains[at] = _gain(
                    self._classes(observed, steps), parts, at in named and not is_regular
                )
                if at in named and gains[at]:
                    return [at]
        for pair in combinations(list(candidates)[:5], 2) if self.is_tied.any() else ():
            steps, parts = self._divided(candidates[pair[0]] * 1_000_003 + candidates[pair[1]])
            if _alternate(parts) and self._is_panel(steps, parts):
                return pair
        return [max(gains, key=gains.__getitem__)] if any(gains.values()) else ()

    def _divided(self, codes: Ints) -> tuple[Ints, Ints]:
        """A sample of the steps, and the part of its sequence to which the codes assign each.

        These are the earliest steps or, where the values are many, all those of some values.
        """
        codes, stride = self.ordered.of(codes), min(len(codes) // SAMPLE_ROWS, 200)
        steps = np.arange(min(len(codes), 2 * SAMPLE_ROWS))
        if stride > 1 and len(np.unique(np.random.default_rng(0).choice(codes, 5000))) > 1000:
            steps = np.flatnonzero((codes * 2_654_435_761 >> 16) % stride == 0)
        sequences = self.given.offsets.searchsorted(steps, "right")
        return steps, _ranks(sequences * len(codes) + _ranks(codes[steps]))

    def _is_panel(self, steps: Ints, parts: Ints) -> bool:
        """Whether rows share their times, but those of one part do so far less than by chance."""
        instants = _ranks(np.append(0, (~self.is_tied[: steps[-1]]).cumsum())[steps])
        n_ties = len(steps) - instants.max() - 1
        n_left = len(steps) - len(np.unique(instants * len(steps) + parts))
        if 5 * n_ties < len(steps) or 20 * n_left > n_ties:
            return False
        sequences = _ranks(self.given.offsets.searchsorted(steps, "right"))
        by_chance = _n_pairs(instants) * _n_pairs(parts) / _n_pairs(sequences)
        is_balanced = (np.bincount(instants) == (parts.max() + 1) / (sequences[-1] + 1)).all()
        return bool(by_chance >= 8 + 10 * n_left or (is_balanced and not n_left and len(steps) > 5))

    def _starts_again(self, codes: Ints, parts: Ints) -> bool:
        """With `sort_by`, a few parts with times of their own may be meant to be merged."""
        is_merger = not self.is_one or not (self.has_many_ties or parts.max() + 1 >= MANY_VALUES)
        if not len(self.restarts) or (self.is_stated and is_merger):
            return False
        is_change = np.diff(self.given.of(codes)) != 0
        most = min(3 * len(self.restarts) + len(self.given.offsets), len(codes) / 2)
        return bool(is_change.sum() <= most and is_change[self.restarts].mean() > 0.9)

    def _classes(self, column: int, steps: Ints) -> Ints:
        """The most frequent symbols and the rest, or numbers by their quantiles."""
        typed = self.table.typed(column)
        values = self.ordered.of(self.table.cells(column).codes if typed is None else typed)
        _, ranks, counts = np.unique(values[steps], return_inverse=True, return_counts=True)
        if typed is None or len(counts) <= N_CLASSES:
            return np.asarray((-counts).argsort().argsort().clip(max=N_CLASSES - 1)[ranks])
        return np.asarray((N_CLASSES * (counts.cumsum() - counts) // len(steps))[ranks])


def _gain(classes: Ints, parts: Ints, is_named: bool) -> float:
    """How much better a row is predicted by the last of its part than by the previous row.

    That is in nats, on the rows where the two differ, and 0 unless it is clear.
    """
    by_part, sizes = parts.argsort(kind="stable"), np.bincount(parts)
    at = np.flatnonzero((np.diff(parts[by_part]) == 0) & (np.diff(by_part) > 1))
    rows, is_many = by_part[at + 1], len(sizes) >= MANY_VALUES
    # Few parts have a chain each, which allows for the effect of a mere category.
    strata = parts[rows] * (not is_many and not is_named)
    unaided = _log_probabilities(classes[rows], strata)
    own, previous, of_next_value = (
        _log_probabilities(classes[rows], N_CLASSES * strata + classes[earlier]) - unaided
        for earlier in (by_part[at], rows - 1, by_part[at - sizes[parts[rows]]])
    )
    if is_named:
        return 0.0 if _is_better(previous, own) else np.inf
    # A measurement predicts as well from a nearby value, and a product fixes its brand.
    is_label = not is_many or (_is_better(own, of_next_value) and (own + unaided).mean() < -0.02)
    return float((own - previous).mean()) if is_label and _is_better(own, previous) else 0.0


def _log_probabilities(classes: Ints, contexts: Ints) -> Floats:
    """Of each class given its context, by their frequencies."""
    cells = N_CLASSES * contexts + classes
    return np.asarray(np.log(np.bincount(cells)[cells] / np.bincount(contexts)[contexts]))


def _is_better(first: Floats, second: Floats) -> bool:
    """Whether the first log likelihood ratios are twice the second, and pass Vuong's test."""
    if len(gains := first - second) < 30:
        return False
    return bool(gains.mean() > max(3 * gains.std() / len(gains) ** 0.5, second.mean(), 0.03))


def _codes(table: Table, column: int) -> Ints | None:
    """An integer for each of the table's rows; None for a column of fractions or lists."""
    if (typed := table.typed(column)) is None:
        with suppress(ValueError):
            return table.cells(column).codes.astype(np.int64, copy=False)
    elif typed.dtype.kind != "f" or (typed == typed.clip(-1e18, 1e18).round()).all():
        return typed.astype(np.int64, copy=False)
    return None


def _alternate(parts: Ints) -> bool:
    """Whether the parts recur in time, and do not follow one another."""
    return bool(len(parts) and np.count_nonzero(np.diff(parts)) + 1 > 1.5 * (parts.max() + 1))


def _ranks(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _n_pairs(groups: Ints) -> float:
    sizes = np.bincount(groups)
    return float((sizes * (sizes - 1.0)).sum() / 2)
