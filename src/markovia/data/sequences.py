"""`Sequences`: one or many sequences of observations, laid end to end in one array."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.errors import UnknownNameError, plain
from markovia.core.labels import Labels
from markovia.core.notes import note, option, step_number
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data import fields
from markovia.data.arrays import parts_of
from markovia.data.levels import ByColumn
from markovia.data.nesting import Fields, by_step, observations, own_times, table_fields
from markovia.data.time.grid import absent_steps
from markovia.data.time.steps import ROW, step_name
from markovia.data.time.values import Times, as_times

_REPLACEABLE = frozenset(("values", "lengths", "offsets", *fields.OPTIONAL))


class Sequences:
    """Observations of one or many sequences, laid end to end.

    It cannot be changed: `slice` takes some steps, and `replace` gives a changed copy.

    Args:
        values: (steps,), (steps, columns) or (sequences, steps, columns); a table; or a list of
            sequences. A list of lists is several sequences, unless `lengths` add up to their number
            or `columns` names each of their entries: then they are rows. NaN or None is a missing
            observation.
        lengths: the steps in each sequence; one sequence if not given.
        covariates: a mapping or table of named (steps,) columns, or an array whose columns
            are then named "x0", "x1", ...
        known_states: (steps,) state labels, None or NaN where the state is not known. For a list
            of sequences, these and the covariates may be lists of the same lengths.
        weights: (sequences,) how many times each sequence counts in a fit.
        columns: the names of the columns of `values`.
        names: (sequences,) what messages call each sequence.
        times: (steps,) dates, times or numbers; by default those of a pandas time index. Each
            sequence is put in their order.
        step: the time from one step to the next, such as "10 minutes", "month", "trading day" or
            5. A row that is absent is then a missing step. "auto" finds the step if the times lie
            on a regular grid, and with "row" the rows are consecutive whatever their times.
        source_rows: (steps,) the row of the user's table that each step came from. Results per
            step are returned in the table's order.

    >>> data = Sequences([3, 1, 4, 1, 5], lengths=[2, 3])
    >>> data.n_sequences, data.n_steps
    (2, 5)
    >>> [part.tolist() for part in data.split(data.values)]
    [[3, 1], [4, 1, 5]]
    """

    values: Array
    offsets: Ints
    """(sequences + 1,) where each sequence begins, then where the last one ends. Read-only."""
    n_steps: int
    """The rows of `values`. Absent steps have none."""
    n_sequences: int
    covariates: Mapping[str, Array]
    """(steps,) each: floats, or objects for one that has text."""
    known_states: Array | None
    weights: Floats | None
    columns: tuple[str, ...] | None
    names: Array | None
    source_rows: Ints | None
    times: Array | None
    """(steps,) datetime64, timedelta64 or numbers. They are in UTC if there is a `time_zone`."""
    time_zone: datetime.tzinfo | None
    step: str | None
    """Such as "1 month"; "row" for irregular times; None if the times do not tell."""
    is_step_stated: bool | None
    """Whether the user gave `step`, in which case a model's own step does not replace it."""
    elapsed: Ints | None
    """(sequences,) in a slice, the steps of each sequence that came before it, absent ones too."""
    levels: ByColumn
    """Of each categorical column that the values, known states or covariates came from."""
    index: Any = None
    """That of the pandas table or series that it came from, in the order of its rows."""
    n_sampled: int | None = None
    """In a sample of larger data, the first steps: drawn at random, where the rest were sought."""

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
        times: Any = None,
        step: Any = "auto",
        source_rows: Ints | None = None,
    ) -> None:
        own = fields.OPTIONAL.copy()
        own["columns"] = columns = fields.as_columns(columns)
        if type(values) is not np.ndarray or values.dtype.kind == "O":
            if hasattr(values, "iloc"):
                own["index"] = values.index
            # Weights or known states for each list show that the lists are sequences.
            is_settled = parts_of(known_states) or (weights is not None and np.size(weights) > 1)
            read = observations(values, lengths, columns, not is_settled)
            if times is None and step_name(step) != ROW:
                times = own_times(values, lengths, read[2])
            values, lengths, own["columns"], levels = read
            own["levels"] = fields.ReadOnlyDict(levels)
        if values.ndim == 3 and lengths is None:
            lengths = np.full(len(values), values.shape[1])
            covariates, known_states = (
                by_step(x, values.shape[:2]) for x in (covariates, known_states)
            )
            values = by_step(values, values.shape[:2])
        fields.set_values(own, values, lengths)
        if not (covariates is known_states is weights is columns is names is source_rows is None):
            changes = {"covariates": covariates, "known_states": known_states, "names": names}
            if weights is not None:
                changes["weights"] = fields.as_weights(weights)
            if source_rows is not None:
                changes["source_rows"] = np.array(source_rows)
            fields.set_optional(own, changes)
        if times is not None or step != "auto":
            _set_times(own, times, step)
        object.__setattr__(self, "__dict__", own)

    @staticmethod
    def from_table(
        frame: Any,
        columns: str | Iterable[str] | None = None,
        by: str | Iterable[str] | None = None,
        sort_by: str | Iterable[str] | None = None,
        *,
        step: Any = "auto",
        wide: bool = False,
        covariates: str | Iterable[str] | None = None,
        known_states: str | None = None,
        weights: str | None = None,
        date_order: str | None = None,
        expect: Any = None,
    ) -> "Sequences":
        """The sequences in a pandas, Polars or Arrow table, or in a dict of columns.

        Names match whatever their case and spacing, and may be those of a pandas index.
        "a15:a30" is a range of columns.

        Args:
            columns: the observed columns; by default, all that have no other role. One gives
                (steps,) values, and several (steps, columns).
            by: the columns that tell which sequence a row belongs to.
            sort_by: the columns that order a sequence: numbers, dates or numbered labels. They
                give its `times`, as a pandas time index or a lone column of dates does otherwise.
            step: as in `Sequences`: "auto", "row", or the time from one step to the next.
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
        roles = {"columns": columns, "by": by, "sort_by": sort_by, "covariates": covariates}
        roles |= {"known_states": known_states, "weights": weights, "step": step}
        return from_fields(table_fields(frame, expect, wide=wide, date_order=date_order, **roles))

    @property
    def lengths(self) -> Ints:
        """(sequences,) the number of steps in each sequence."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def gaps(self) -> Ints | None:
        """(steps,) how many steps are absent just before each row; None if none is.

        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):
        ...     data = Sequences([3, 1, 4, 1], times=["2024-01", "2024-02", "2024-03", "2024-07"])
        >>> data.step, data.gaps
        ('1 month', array([0, 0, 0, 3]))
        """
        if self.times is None:
            return None
        return absent_steps(self.times, self.offsets, self.step, self.time_zone)

    @property
    def orders(self) -> tuple[tuple[Label, ...], ...]:
        """The levels of each ordered column that the values or known states came from."""
        keys = sorted((key for key in self.levels if key[0] != "covariates"), key=lambda k: k[0])
        return tuple(self.levels[key].labels for key in keys if self.levels[key].is_ordered)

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
        return self.offsets.searchsorted(steps, side="right") - 1

    def place(self, step: int) -> str:
        """Where a position in `values` is, in words."""
        if self.n_sequences == 1 and self.names is None:
            return f"step {step_number(step)}"
        index = int(self.sequence_at(step))
        name = index if self.names is None else plain(self.names[index])
        return f"step {step_number(step - self.offsets[index])} of sequence {name!r}"

    def to_source_order(self, results: Array) -> Array:
        """Results per step, moved from the order of `values` to that of the user's rows."""
        if self.source_rows is None:
            return results
        reordered = np.empty_like(results)
        reordered[self.source_rows] = results
        return reordered

    def from_source_order(self, results: Array) -> Array:
        """The inverse of `to_source_order`."""
        return results if self.source_rows is None else results[self.source_rows]

    def split(self, results: Any) -> list[Array]:
        """Results per step, as a model returns them, cut into one array per sequence."""
        return np.split(self.from_source_order(np.asarray(results)), self.offsets[1:-1])

    def slice(self, start: Any, stop: Any = None) -> Self:
        """The steps from `start` up to `stop`, counted through all the sequences end to end.

        Two numbers give a view, in which the first and last sequences may be cut short. Two arrays
        give a new sequence for each pair, which must lie within one of the old.

        >>> data = Sequences([3, 1, 4, 1, 5], lengths=[2, 3])
        >>> data.slice(1, 4).values.tolist(), data.slice(1, 4).lengths.tolist()
        ([1, 4, 1], [1, 2])
        """
        steps: Any
        if isinstance(start, np.ndarray | list | tuple):
            start, lengths = np.asarray(start), np.subtract(stop, start)
            offsets, sequences = np.concatenate(((0,), lengths.cumsum())), self.sequence_at(start)
            ends = self.offsets.take(sequences + 1, mode="clip")
            if np.count_nonzero((lengths < 1) | (stop > ends) | (start < 0)):
                raise ValueError("each slice must have a step, and lie within one sequence")
            steps = (start - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
        else:
            if not 0 <= start < (stop := self.n_steps if stop is None else min(stop, self.n_steps)):
                raise ValueError(f"a slice from step {start} has none of the {self.n_steps} steps")
            first, last = self.sequence_at([start, stop - 1])
            offsets = self.offsets[first : last + 2] - start
            offsets[0], offsets[-1] = 0, stop - start
            steps, sequences = np.s_[start:stop], np.arange(first, last + 1)
            start = offsets[:-1] + start
        earlier = 0 if self.elapsed is None else self.elapsed[sequences]
        if self.gaps is not None:
            absent = self._absent_so_far
            earlier = earlier + absent[start] - absent[self.offsets[sequences]]
        new = self._taken(steps, offsets)
        vars(new).update(
            weights=None if self.weights is None else self.weights[sequences],
            names=None if self.names is None else self.names[sequences],
            elapsed=start - self.offsets[sequences] + earlier,
        )
        return new

    @cached_property
    def _absent_so_far(self) -> Ints:
        assert self.gaps is not None
        return self.gaps.cumsum()

    def _taken(self, steps: Any, offsets: Ints) -> Self:
        """These steps, divided at `offsets`, with no field that is per sequence."""
        own = vars(new := self._copy(keeps_gaps=False))
        fields.set_values(own, self.values[steps], None, fields.read_only(offsets))
        own["covariates"] = fields.ReadOnlyDict({n: c[steps] for n, c in self.covariates.items()})
        for name in ("known_states", "times"):
            own[name] = None if own[name] is None else own[name][steps]
        for name in "index", "n_sampled":
            own.pop(name, None)
        own["source_rows"] = own["weights"] = own["names"] = own["elapsed"] = None
        return new

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed; None removes one.

        It shares the other arrays, whose lengths must still agree. It also takes the attributes
        `offsets` (in place of `lengths`), `elapsed` and `levels`. Arrays by step are in the order
        of `values`: pass a result, or a table's column, through `from_source_order` first.

        >>> data = Sequences([3, 1, 4]).replace(lengths=[1, 2], weights=[2, 1])
        >>> data.n_sequences, data.weights
        (2, array([2., 1.]))
        """
        for name in changes:
            # A subclass may declare more attributes, with a default that is None.
            if name not in _REPLACEABLE and getattr(type(self), name, ...) is not None:
                raise UnknownNameError("argument", name, _REPLACEABLE)
        if "columns" in changes:
            changes["columns"] = fields.as_columns(changes["columns"])
        if "levels" not in changes and self.levels:
            changes["levels"] = fields.levels_after(vars(self), changes)
        values, offsets = changes.get("values", self.values), self.offsets
        if "offsets" in changes:
            if "lengths" in changes:
                raise ValueError("give lengths or offsets, not both")
            offsets = fields.as_offsets(changes["offsets"])
        if type(values) is not np.ndarray:
            lengths = changes.get("lengths")
            if lengths is None and len(parts_of(values)) == offsets[-1]:  # A list of rows.
                lengths = np.diff(offsets)
            columns = changes.get("columns", self.columns)
            values, lengths, changes["columns"], levels = observations(values, lengths, columns)
            changes["levels"] = (changes.get("levels") or {}) | levels
            if lengths is not None:
                changes.setdefault("lengths", lengths)
        keeps_gaps = changes.keys().isdisjoint(("times", "step", "lengths", "offsets"))
        own, lengths = vars(new := self._copy(keeps_gaps)), changes.get("lengths")
        if "source_rows" in changes and self.source_rows is not None:
            own.pop("index", None)
        timing = {name: changes.pop(name) for name in ("times", "step") if name in changes}
        if "times" in timing:
            own["times"] = own["time_zone"] = None
        fields.set_values(own, values, lengths, None if "lengths" in changes else offsets)
        fields.set_optional(own, changes)
        if timing:
            old = None if self.times is None else Times(self.times, self.time_zone)
            times = timing.get("times", old)
            kept = self.step if self.is_step_stated and times is not None else None
            _set_times(own, times, timing.get("step", kept))
        return new

    def _copy(self, keeps_gaps: bool = True) -> Self:
        new, own = object.__new__(type(self)), vars(self).copy()
        if not keeps_gaps:
            own.pop("gaps", None)
            own.pop("_absent_so_far", None)
        object.__setattr__(new, "__dict__", own)
        return new

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Sequences cannot be changed; .replace({name}=...) gives new ones")

    def __setstate__(self, own: Fields) -> None:
        vars(self).update(own, offsets=fields.read_only(own["offsets"]))  # Pickling loses the flag.

    def __repr__(self) -> str:
        columns = f", columns={self.columns}" if self.columns else ""
        return f"Sequences(n_sequences={self.n_sequences}, n_steps={self.n_steps}{columns})"


def _set_times(own: Fields, times: Any, step: Any, default: str | None = None) -> None:
    if times is not None:
        fields.set_times(own, as_times(times), step, default)
    elif (step := step_name(step)) in (None, ROW):
        own["step"], own["is_step_stated"] = step, step is not None
    else:
        raise ValueError(
            f"a step of {step} needs times; name their column with {option('sort_by')}"
        )


def from_fields(arguments: Fields) -> Sequences:
    """`Sequences` as the readers give them: the constructor's arguments, and three more.

    Those are `levels`, `index`, and `default_step`: a model's, for where the user states none.
    """
    index = arguments.pop("index", None)
    levels, default = arguments.pop("levels"), arguments.pop("default_step", None)
    times, step = arguments.pop("times", None), arguments.pop("step", None)
    data = Sequences(**arguments).replace(levels=levels) if levels else Sequences(**arguments)
    _set_times(vars(data), times, step, default)
    vars(data).update({} if index is None else {"index": index})
    return data


def with_default_step(data: Sequences, step: str | None) -> Sequences:
    """The data on the grid of a model that has this `step`, unless the user stated another."""
    if data.times is None or data.is_step_stated or step in (None, data.step):
        return data
    own = vars(new := data._copy(keeps_gaps=False))
    fields.set_times(own, Times(data.times, data.time_zone), None, step)
    if data.gaps is not None and new.gaps is None:
        note(f"the model's step is {step!r}, in which the times have no gaps")
    return new


def with_ordered_times(data: Sequences, times: Times | None, step: str | None) -> Sequences:
    """A part of larger data, with times that are in order and a step that was settled for all.

    Nothing is inferred, checked or noted.
    """
    own = vars(new := data._copy(keeps_gaps=False))
    own["times"], own["time_zone"] = times or (None, None)
    own["step"], own["is_step_stated"] = step, True
    return new


def sequence_weights(data: Sequences) -> Floats:
    """(sequences,) with 1 for each if none are given."""
    return np.ones(data.n_sequences) if data.weights is None else data.weights


def by_row(data: Sequences) -> Sequences:
    """The data on no grid, so that no step is absent, as in continuous time."""
    if data.times is None or data.step == ROW:
        return data
    return with_ordered_times(data, Times(data.times, data.time_zone), ROW)


def take_steps(data: Sequences, steps: Ints) -> Sequences:
    """These steps, of which there is at least one, in this order and as one sequence."""
    return data._taken(steps, np.array((0, len(steps))))


class ChunkedData:
    """Sequences that are read a chunk at a time, such as a `Scan` in `out_of_core`."""

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        """Each chunk, and whether its first sequence continues the last of the chunk before."""
        raise NotImplementedError
