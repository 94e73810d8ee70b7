"""Values with named parameters that can be learned, frozen, counted and laid out as a vector."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from markovia.core.display import Table
from markovia.core.domains import Domain
from markovia.core.errors import UnknownNameError
from markovia.core.ties import Tied, Ties
from markovia.core.types import Bools, Floats, Ints
from markovia.core.value import Value

Frozen: TypeAlias = Mapping[str, Bools]
"""For each parameter that has any, a mask of the entries that learning must leave alone."""
Item = TypeVar("Item")
STATE, COLUMN = "state", "column"
Axes: TypeAlias = tuple[str | Sequence[Any], ...]
"""What each axis of a parameter runs over: `STATE`, `COLUMN`, or the labels that are listed."""


def within(part: str, named: Mapping[str, Item]) -> dict[str, Item]:
    """The entries called "part.name", under "name"."""
    prefix = f"{part}."
    return {key[len(prefix) :]: item for key, item in named.items() if key.startswith(prefix)}


class Parametric(Value):
    """A value with parameters of its own, and with parts whose parameters are "part.name"."""

    def domains(self) -> dict[str, Domain]:
        """The value's own parameters. Each is an attribute and a constructor's argument."""
        return {}

    def shared(self) -> tuple[str, ...]:
        """The parameters that all states share. The others have a state on each first index."""
        return ()

    def parts(self) -> Mapping[str, "Parametric"]:
        """The parametric values inside this one."""
        return {}

    def part_states(self, states: Sequence[Any]) -> Sequence[Any]:
        """Of its own states, those that its parts have."""
        return states

    def axes(self, name: str) -> Axes:
        """Of one of its own parameters. By default the states, and then columns or positions."""
        shape, width = self._own_parameters()[name].shape, getattr(self, "n_columns", None)
        later = tuple(COLUMN if size == width else range(size) for size in shape)
        return later if name in self.shared() else (STATE, *later[1:])

    def _rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Any]) -> Self:
        """A copy with some of its own parameters, and some of its parts, changed."""
        return self.replace(**own, **parts)

    def _own_parameters(self) -> dict[str, Floats]:
        """The arrays that `domains` names."""
        return {name: getattr(self, name) for name in self.domains()}

    def parameters(self) -> dict[str, Floats]:
        """Every parameter by name, those of the parts too."""
        own = self._own_parameters()
        return own | self._of_parts("parameters") if self.parts() else own

    def _all_domains(self) -> dict[str, Domain]:
        """The domain of each of `parameters`."""
        return self.domains() | self._of_parts("_all_domains") if self.parts() else self.domains()

    def _of_parts(self, method: str) -> dict[str, Any]:
        inner = {label: getattr(part, method)() for label, part in self.parts().items()}
        return {f"{label}.{name}": item for label in inner for name, item in inner[label].items()}

    def with_parameters(self, changes: Mapping[str, Floats]) -> Self:
        """A copy with some of `parameters` changed."""
        own = {name: changes[name] for name in self.domains() if name in changes}
        inner = ((label, part, within(label, changes)) for label, part in self.parts().items())
        return self._rebuilt(own, {label: p.with_parameters(new) for label, p, new in inner if new})

    def reordered(self, order: Ints) -> Self:
        """A copy whose state `k` is this one's state `order[k]`. A state may be repeated."""
        own = {
            n: values[order]
            for n, values in self._own_parameters().items()
            if n not in self.shared()
        }
        return self._rebuilt(own, {label: p.reordered(order) for label, p in self.parts().items()})

    def free_entries(self, frozen: Frozen) -> dict[str, Bools]:
        """For each of its own parameters, the entries that an M step may change."""
        own = self._own_parameters()
        learnable = {name: domain.learnable(own[name]) for name, domain in self.domains().items()}
        return {n: free & ~frozen[n] if n in frozen else free for n, free in learnable.items()}

    def newton_systems(self, statistics: Any, frozen: Frozen) -> list[Any]:
        """A `NewtonSystem` for any regression coefficients, by which tied ones are updated."""
        return []

    def with_frozen(self, new: Mapping[str, Floats], frozen: Frozen) -> dict[str, Floats]:
        """New values of the own parameters, with their frozen entries put back."""
        if not frozen:
            return dict(new)
        old, domains = self._own_parameters(), self.domains()
        return {
            name: domains[name].with_frozen(values, old[name], frozen[name])
            if name in frozen
            else values
            for name, values in new.items()
        }

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        """The parameters for print, with a row for each state."""
        tables = []
        for name, values in self._own_parameters().items():
            rows = ["all"] if name in self.shared() else states
            cells = values.reshape(len(rows), -1)
            if columns and cells.shape[1] == len(columns) ** 2 > values.shape[-1] == len(columns):
                rows = [f"{row}: {column}" for row in rows for column in columns]
                cells = values.reshape(len(rows), -1)
            named = columns if columns and len(columns) == cells.shape[1] else None
            table = Table(name, rows, named or self._headings(cells.shape[1]), cells)
            tables.append(replace(table, are_probabilities=self.tends_to_zero(name)))
        for label, part in self.parts().items():
            inner = part.tables(states, columns)
            tables += [replace(table, title=f"{label}: {table.title}") for table in inner]
        return tables

    def tends_to_zero(self, name: str) -> bool:
        """Whether a parameter is a probability or an expected count, which may tend to 0."""
        lower, upper = self.domains()[name].limits
        return lower == 0 and (upper == 1 or getattr(self, "discrete", False))

    def _headings(self, count: int) -> Sequence[Any]:
        return range(count) if count > 1 else [""]


def flattened(value: Parametric) -> Floats:
    """Every entry of every parameter, in one row."""
    return np.concatenate(list(value.parameters().values()), axis=None)


def unflattened(value: Parametric, row: Floats) -> dict[str, Floats]:
    """The inverse of `flattened`: parameters by name, in the shapes of those of `value`."""
    arrays, first = {}, 0
    for name, like in value.parameters().items():
        arrays[name] = row[first : (first := first + like.size)].reshape(like.shape)
    return arrays


def frozen_masks(value: Parametric, frozen: Iterable[str] | Mapping[str, Any] | None) -> Frozen:
    """Masks from names, or from {name: mask}. Any dotted run of a full name selects it."""
    if frozen is None:
        return {}
    if not isinstance(frozen, Mapping):
        frozen = dict.fromkeys([frozen] if isinstance(frozen, str) else frozen, True)
    parameters, masks = value.parameters(), {}
    for given, mask in frozen.items():
        names = [name for name in parameters if f".{given}." in f".{name}."]
        words = sorted({word for name in parameters for word in name.split(".")})
        if not names:
            raise UnknownNameError("parameter", given, words)
        if given not in parameters and sum(name.endswith(f".{given}") for name in names) > 1:
            raise ValueError(f"{given!r} could be {' or '.join(map(repr, names))}; say which")
        for name in names:
            shape, entries = parameters[name].shape, np.asarray(mask)
            if entries.dtype != bool or entries.shape != shape[: entries.ndim]:
                raise ValueError(f"to freeze part of {name}, pass True and False in shape {shape}")
            masks[name] = np.broadcast_to(entries.T, shape[::-1]).T
    return masks


class WorkingParameters:
    """The working parameters: those that are free in a value, as one unconstrained vector.

    A probability that is 0 in `value` is taken to be forbidden, and is not a parameter.
    """

    def __init__(self, value: Parametric, frozen: Frozen, ties: Ties | None = None) -> None:
        self.value, self.domains, self.template = value, value._all_domains(), value.parameters()
        if ties:
            self.domains = self.domains | {n: Tied(self.domains[n], at) for n, at in ties.items()}
        self.free = {
            name: self.domains[name].learnable(values) for name, values in self.template.items()
        }
        for name in self.free.keys() & frozen.keys():
            self.free[name] = self.free[name] & ~frozen[name]
        self._own = self._vectors(self.template)
        ends = [0, *accumulate(map(len, self._own))]
        self.spans = dict(zip(self.template, map(slice, ends, ends[1:]), strict=True))
        """Where each parameter lies in the vector."""
        self.size = ends[-1]
        self._stacks: dict[int, list[tuple[Domain, slice, slice, Bools]]] = {}

    def _vectors(self, parameters: Mapping[str, Floats]) -> list[Floats]:
        return [self.domains[n].to_vector(parameters[n], free) for n, free in self.free.items()]

    def positions(self, name: str) -> Ints:
        """For a parameter of plain numbers, where each entry lies in the vector; -1 if not free."""
        domain, free = self.domains[name], self.free[name]
        own = np.arange(self.spans[name].start, self.spans[name].stop, dtype=np.float64)
        return domain.from_vector(own, np.full(free.shape, -1.0), free).astype(np.int64)

    def vector(self, value: Parametric) -> Floats:
        return np.concatenate(
            self._own if value is self.value else self._vectors(value.parameters())
        )

    @cached_property
    def bounds(self) -> Floats:
        """The most by which an extrapolation may change each working parameter."""
        sizes = [span.stop - span.start for span in self.spans.values()]
        return np.array([self.domains[name].max_step for name in self.spans]).repeat(sizes)

    def vectors(self, rows: Floats) -> Floats:
        """(values, size) the `vector` of many values at once, each of them `flattened`."""
        vectors = np.empty((len(rows), self.size))
        for domain, entries, span, free in self.stacked(len(rows)):
            values = rows[:, entries].reshape(free.shape)
            vectors[:, span] = domain.to_vector(values, free).reshape(len(rows), -1)
        return vectors

    def rows(self, vectors: Floats, like: Floats) -> Floats:
        """The inverse of `vectors`. What is not free is as in the rows `like`."""
        rows = like.copy()
        for domain, entries, span, free in self.stacked(len(rows)):
            values = like[:, entries].reshape(free.shape)
            values = domain.from_vector(vectors[:, span].ravel(), values, free)
            rows[:, entries] = values.reshape(len(rows), -1)
        return rows

    def stacked(self, count: int) -> list[tuple[Domain, slice, slice, Bools]]:
        """For each free parameter: its domain, its place in a row and in a vector, and its mask."""
        if count not in self._stacks:
            self._stacks[count], first = [], 0
            for name, free in self.free.items():
                entries, span = slice(first, first := first + free.size), self.spans[name]
                if span.stop > span.start:
                    masks = free[None].repeat(count, axis=0)
                    self._stacks[count].append((self.domains[name], entries, span, masks))
        return self._stacks[count]

    def at(self, vector: Floats) -> Any:
        """The value that has these coordinates."""
        return self.value.with_parameters(
            {
                name: self.domains[name].from_vector(
                    vector[span], self.template[name], self.free[name]
                )
                for name, span in self.spans.items()
                if span.stop > span.start
            }
        )
