"""One or many sequences, laid end to end in one array."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.errors import ObservationError, plain
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data.arrays import as_array, as_numbers
from markovia.data.levels import (
    Key,
    Levels,
    keyed,
    levels_of,
    pooled_by_key,
    pooled_levels,
    renamed,
    require_numeric,
)
from markovia.data.nesting import are_rows, is_table, parts_of


class Sequences:
    """Observations of one or many sequences, laid end to end.

    Args:
        values: (steps,) or (steps, columns); a table; or a list of sequences. A list of lists is
            several sequences, unless `lengths` add up to their number or `columns` names each of
            their entries: then they are rows. NaN or None is a missing observation.
        lengths: the steps in each sequence; one sequence if not given.
        covariates: a mapping or table of named (steps,) columns, or an array whose columns
            are then named "x0", "x1", ...
        known_states: (steps,) state labels, None or NaN where the state is not known. For a list
            of sequences, these and the covariates may be lists of the same lengths.
        weights: (sequences,) how many times each sequence counts in a fit.
        columns: the names of the columns of `values`.
        names: (sequences,) what messages call each sequence.
        source_rows: (steps,) the row of the user's table that each step came from. Results per
            step are returned in the table's order.

    >>> data = Sequences([3, 1, 4, 1, 5], lengths=[2, 3])
    >>> data.n_sequences, data.n_steps
    (2, 5)
    >>> [part.tolist() for part in data.split(data.values)]
    [[3, 1], [4, 1, 5]]
    """

    values: Array
    n_steps: int
    elapsed: Ints | None = None
    """(sequences,) for stretches cut from longer data, the steps that came before each."""

    def __init__(
        self,
        values: Any,
        lengths: Any = None,
        covariates: Any = None,
        known_states: Any = None,
        weights: Any = None,
        *,
        columns: Iterable[str] | None = None,
        names: Any = None,
        source_rows: Ints | None = None,
    ) -> None:
        if columns is not None:
            columns = (columns,) if isinstance(columns, str) else tuple(columns)
        levels: dict[Key, Levels] = {}
        is_plain = type(values) is np.ndarray and values.dtype.kind != "O"
        if not is_plain and (read := _gathered(values, lengths, columns, weights, known_states)):
            if columns and read.columns and set(columns) <= set(read.columns):
                read = _converted(read, columns)
            values, columns = read.values, columns or read.columns
            levels = read.levels_under(columns)
            lengths = read.lengths if lengths is None else lengths
        elif not is_plain:
            levels = keyed("columns", {columns[0] if columns else None: levels_of(values)})
        self.values = as_array(values)
        if self.values.ndim not in (1, 2):
            raise ValueError(
                f"the data has shape {self.values.shape}, not (steps,) or (steps, columns); "
                "for several sequences pass a list of arrays"
            )
        if not self.values.size:
            raise ValueError("the data is empty")
        self.n_steps = steps = len(self.values)
        self.offsets: Ints = _offsets(lengths, steps)
        """(sequences + 1,) where each sequence begins, then where the last one ends."""
        self.offsets.setflags(write=False)  # Kernels index by them, with no further check.
        self.n_sequences = len(self.offsets) - 1
        self.known_states: Array | None = None
        if known_states is not None:
            self.known_states = _per_step(known_states, self.offsets, "known_states")
            levels |= keyed("known_states", {None: levels_of(known_states)})
        self.covariates: dict[str, Floats] = {}
        if covariates is not None:
            self.covariates, covariate_levels = _covariates(covariates, self.offsets)
            levels |= covariate_levels
        self.weights = None if weights is None else _weights(weights, self.n_sequences)
        self.names = (
            None if names is None else _column(names, self.n_sequences, "names", "sequence")
        )
        self.columns: tuple[str, ...] | None = columns
        if columns and self.values.ndim == 2 and len(columns) != (width := self.values.shape[1]):
            raise ValueError(f"{len(columns)} columns are named, but the data has {width}")
        self.source_rows = None if source_rows is None else np.array(source_rows)
        self.levels: Mapping[Key, Levels] = levels
        """Of each categorical column that the values, known states or covariates came from."""

    @staticmethod
    def from_table(
        frame: Any,
        columns: str | Iterable[str] | None = None,
        by: str | Iterable[str] | None = None,
        sort_by: str | Iterable[str] | None = None,
        *,
        wide: bool = False,
        covariates: str | Iterable[str] | None = None,
        known_states: str | None = None,
        weights: str | None = None,
        date_order: str | None = None,
        expect: Any = None,
    ) -> "Sequences":
        """The sequences in a pandas, Polars or Arrow table, or in a dict of columns.

        Names match whatever their case and spacing, and may be those of a pandas index.
        "a15:a30" is a run of columns.

        Args:
            columns: the observed columns; by default, all that have no other part. One gives
                (steps,) values, and several (steps, columns).
            by: the columns that tell which sequence a row belongs to.
            sort_by: the columns that order a sequence: numbers, dates or numbered labels.
            wide: each row is a sequence, and `columns` are its steps.
            covariates, known_states, weights: the columns that hold these.
            date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
            expect: "numbers", "symbols" or a list of symbols, for all columns or in a dict by
                name. By default a column of numbers with a stray word is an error.

        >>> table = {"site": ["b", "a", "b"], "day": [2, 1, 1], "count": [7, 3, 5]}
        >>> data = Sequences.from_table(table, "count", by="site", sort_by="day")
        >>> data.values.tolist(), data.lengths.tolist(), data.names.tolist()
        ([5, 7, 3], [2, 1], ['b', 'a'])
        """
        from markovia.data.tables.frames import FrameTable
        from markovia.data.tables.layout import Layout

        layout = Layout(wide=wide).updated(columns=columns, by=by, sort_by=sort_by, weights=weights)
        layout = layout.updated(covariates=covariates, known_states=known_states)
        table = FrameTable(frame, layout.named)
        return layout.updated(date_order=date_order).sequences(table, expect)

    @property
    def lengths(self) -> Ints:
        """(sequences,) the number of steps in each sequence."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def orders(self) -> tuple[tuple[Label, ...], ...]:
        """The levels of each ordered column that the values or known states came from."""
        keyed_levels = sorted(self.levels.items(), key=lambda item: item[0][0])
        return tuple(
            each.labels
            for (role, _), each in keyed_levels
            if role != "covariates" and each.is_ordered
        )

    def declared_levels(self) -> tuple[Label, ...] | None:
        """The levels that the one observed column declares, unused ones too; or else None.

        A pandas categorical, a Polars Enum and an Arrow dictionary declare their levels.

        >>> import pandas as pd
        >>> Sequences(pd.Categorical(["read"], ["read", "write"])).declared_levels()
        ('read', 'write')
        """
        levels = self.levels.get(("columns", self.columns[0] if self.columns else None))
        is_single = self.values.shape[1:] in ((), (1,))
        return levels.labels if is_single and levels and levels.is_declared else None

    def levels_under(self, columns: Iterable[str] | None) -> dict[Key, Levels]:
        """`levels`, were the observed columns to take these names in turn."""
        unnamed: Iterable[str | None] = [None]
        pairs = zip(self.columns or unnamed, columns or unnamed, strict=False)
        return renamed(self.levels, {("columns", old): ("columns", new) for old, new in pairs})

    def labels_in(self, values: Array) -> Labels:
        """The distinct values of a column: in the order of its categories, or else sorted."""
        seen = Labels.seen_in(values)
        for order in self.orders:
            ranks = {label: at for at, label in enumerate(order)}
            if all(label in ranks for label in seen):
                return Labels(sorted(seen, key=ranks.__getitem__))
        return seen

    def sequence_at(self, steps: Any) -> Any:
        """The index of the sequence that holds a position in `values`, or each of an array's."""
        return np.searchsorted(self.offsets, steps, side="right") - 1

    def place(self, step: int) -> str:
        """Where a position in `values` is, in words."""
        if self.n_sequences == 1 and self.names is None:
            return f"step {step}"
        index = int(self.sequence_at(step))
        name = index if self.names is None else plain(self.names[index])
        return f"step {step - self.offsets[index]} of sequence {name!r}"

    def to_source_order(self, results: Array) -> Array:
        """Results per step, moved from the order of `values` to that of the user's rows."""
        if self.source_rows is None:
            return results
        moved = np.empty_like(results)
        moved[self.source_rows] = results
        return moved

    def from_source_order(self, results: Array) -> Array:
        """The inverse of `to_source_order`."""
        return results if self.source_rows is None else results[self.source_rows]

    def split(self, results: Any) -> list[Array]:
        """Results per step, as a model returns them, cut into one array per sequence."""
        return np.split(self.from_source_order(np.asarray(results)), self.offsets[1:-1])

    def slice(self, start: int | Ints, stop: int | Ints) -> "Sequences":
        """The steps from `start` up to `stop`, counted through all the sequences end to end.

        Two numbers give a view, in which the first and last sequences may be cut short. Two arrays
        give a new sequence for each pair, which must lie within one of the old.

        >>> data = Sequences([3, 1, 4, 1, 5], lengths=[2, 3])
        >>> data.slice(1, 4).values.tolist(), data.slice(1, 4).lengths.tolist()
        ([1, 4, 1], [1, 2])
        """
        steps: Any
        if isinstance(start, np.ndarray):
            lengths = stop - start
            offsets, sequences = np.append(0, lengths.cumsum()), self.sequence_at(start)
            steps = np.repeat(start - offsets[:-1], lengths) + np.arange(offsets[-1])
        else:
            first, last = self.sequence_at([start, stop - 1])
            offsets = self.offsets[first : last + 2].clip(start, stop) - start
            steps, sequences = np.s_[start:stop], np.arange(first, last + 1)
            start = offsets[:-1] + start
        earlier = 0 if self.elapsed is None else self.elapsed[sequences]
        return self.replace(
            values=self.values[steps],
            offsets=offsets,
            covariates={name: column[steps] for name, column in self.covariates.items()},
            known_states=None if self.known_states is None else self.known_states[steps],
            weights=None if self.weights is None else self.weights[sequences],
            names=None if self.names is None else self.names[sequences],
            source_rows=None,
            elapsed=start - self.offsets[sequences] + earlier,
        )

    def replace(self, **changes: Any) -> "Sequences":
        """A copy with some attributes changed. It shares the others, and arrays are not copied.

        >>> Sequences([3, 1, 4], lengths=[1, 2]).replace(weights=np.array([2.0, 1.0])).weights
        array([2., 1.])
        """
        new = object.__new__(type(self))
        vars(new).update(vars(self), **changes)
        vars(new).update(n_steps=int(new.offsets[-1]), n_sequences=len(new.offsets) - 1)
        return new

    def __repr__(self) -> str:
        columns = f", columns={self.columns}" if self.columns else ""
        return f"Sequences(n_sequences={self.n_sequences}, n_steps={self.n_steps}{columns})"


def _converted(
    data: Any, columns: tuple[str, ...] | None = None, may_be_rows: bool = False
) -> Sequences:
    from markovia.data.conversion import as_sequences

    return as_sequences(data, columns, may_be_rows=may_be_rows)


def _gathered(
    values: Any, lengths: Any, columns: tuple[str, ...] | None, weights: Any, known_states: Any
) -> Sequences | None:
    """The data in a table or in a collection of sequences. None for plain steps."""
    if is_table(values):
        return Sequences.from_table(values, expect="symbols")
    if not (parts := parts_of(values)):
        return None
    if lengths is not None:
        if numbers(lengths, "lengths", 1).sum() == len(parts):
            return None
    elif columns and are_rows(parts, len(columns)):
        return None
    is_settled = lengths is not None or np.size(weights) > 1 or bool(parts_of(known_states))
    return _converted(parts, may_be_rows=parts is values and not is_settled)


def _per_step(values: Any, offsets: Ints, name: str) -> Array:
    """(steps,) from one value for each step, or from a list of them for each sequence."""
    if (parts := parts_of(values)) and len(parts) == len(offsets) - 1:
        joined = _converted(parts)
        if not np.array_equal(joined.offsets, offsets):
            raise ValueError(f"{name} and the sequences differ in their lengths")
        values = joined.values
    return _column(values, int(offsets[-1]), name, "step")


def _offsets(lengths: Any, steps: int) -> Ints:
    if lengths is None:
        return np.array((0, steps))
    counts = numbers(lengths, "lengths", 1)
    require((counts >= 1) & (counts == counts.round()), counts, "lengths", "whole and at least 1")
    if counts.sum() != steps:
        raise ValueError(f"lengths sum to {counts.sum():.0f}, but the data has {steps} steps")
    return np.concatenate(((0,), counts.astype(np.int64).cumsum()))


def _column(values: Any, count: int, name: str, unit: str) -> Array:
    column = as_array(values)
    if column.shape != (count,):
        raise ValueError(f"{name} needs one value per {unit} ({count}), not shape {column.shape}")
    return column


def _weights(weights: Any, count: int) -> Floats:
    checked = _column(numbers(weights, "weights", 1), count, "weights", "sequence")
    require(checked >= 0, checked, "weights", "at least 0")
    if not checked.any():
        raise ValueError("every weight is 0")
    return checked


def _covariates(covariates: Any, offsets: Ints) -> tuple[dict[str, Floats], dict[Key, Levels]]:
    if isinstance(covariates, str):
        raise ValueError(
            f"covariates takes values, as in {{{covariates!r}: values}}; "
            "to name a table's column, use Sequences.from_table"
        )
    if len(parts := parts_of(covariates)) == len(offsets) - 1 != offsets[-1]:
        pairs = zip(parts, np.diff(offsets), strict=True)
        each, levels = zip(*(_covariates(part, np.array((0, n))) for part, n in pairs), strict=True)
        if any(part.keys() != each[0].keys() for part in each):
            raise ValueError("the sequences differ in their covariates")
        joined = {name: np.concatenate([part[name] for part in each]) for name in each[0]}
        return joined, pooled_by_key(levels)
    if hasattr(covariates, "columns"):
        names = getattr(covariates, "column_names", covariates.columns)
        covariates = {name: covariates[name] for name in names}
    elif isinstance(name := getattr(covariates, "name", None), str) and name:
        covariates = {name: covariates}
    elif levels_of(covariates):
        covariates = {"x0": covariates}
    elif not isinstance(covariates, Mapping):
        table = as_array(covariates)
        covariates = {f"x{at}": column for at, column in enumerate(np.atleast_2d(table.T))}
    by_name = {
        str(name): pooled_levels(parts_of(column) or [column])
        for name, column in covariates.items()
    }
    found = {}
    for name, column in covariates.items():
        require_numeric(str(name), by_name[str(name)])
        try:
            found[str(name)] = as_numbers(_per_step(column, offsets, f"covariate {name!r}"))
        except ObservationError as error:
            raise ValueError(f"covariate {name!r}: {error}") from None
    return found, keyed("covariates", by_name)
