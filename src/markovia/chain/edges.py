"""Matrices from the other forms in which users hold a chain: edge lists and labelled tables."""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from markovia.chain.matrices import Matrix, sparse
from markovia.core.checks import numbers, require
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import MISSING, Labels
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data.arrays import as_array

_ROLES = (
    ("source", "from", "src", "origin"),
    ("target", "to", "dst", "destination"),
    ("weight", "count"),
)


def coded(values: Array, states: Iterable[Label] | None = None) -> tuple[Labels, Ints]:
    """The states, which are those seen unless given, and the code of each value."""
    if states is not None:
        states = states if isinstance(states, Labels) else list(states)
        labels = Labels.of(states, len(states), "state")
    elif values.dtype == "U1" and values.view(np.int32).all():
        points, codes = coded(values.view(np.int32))
        return Labels(map(chr, points)), codes
    elif values.dtype.kind == "i" and (low := int(values.min())) + 4 * len(values) > int(
        values.max()
    ):
        offsets = np.subtract(values, low, dtype=np.int64)
        seen = np.bincount(offsets) > 0
        return Labels((seen.nonzero()[0] + low).tolist()), (seen.cumsum() - 1).take(offsets)
    else:
        labels = Labels.seen_in(values)
    return labels, labels.codes(values)


def edge_matrix(
    edges: Any, states: Iterable[Label] | None, directed: bool
) -> tuple[Matrix, Labels]:
    """The sparse matrix of total weights, and its states."""
    ends, weights = _columns(edges)
    labels, codes = coded(ends, states)
    if codes[at := int(codes.argmin())] < 0:
        place = f"edge {at % len(weights)}"
        if codes[at] == MISSING:
            raise ValueError(f"{place} lacks one of its two states")
        raise UnknownNameError("state", ends[at], labels, place)
    sources, targets = codes.astype(np.int32).reshape(2, -1)
    if not directed:
        back = sources != targets
        sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
        weights = np.append(weights, weights[back])
    return sparse((weights, (sources, targets)), (len(labels), len(labels))), labels


def edge_columns(names: Sequence[Any]) -> list[int]:
    """Where the source, the target and any weight stand: by their names, or else in that order.

    Empty if the names show that an end is lacking.
    """
    words = [str(name).strip().casefold() for name in names]
    source, target, weight = (
        [at for at, word in enumerate(words) if word in role][:1] for role in _ROLES
    )
    if source and target:
        others = [at for at in range(len(words)) if at not in source + target]
        return source + target + (weight or (others if len(others) == 1 else []))
    return [] if weight and weight[0] < 2 else list(range(len(words)))


def _columns(edges: Any) -> tuple[Array, Floats]:
    """The sources followed by the targets, and the weights."""
    is_named = isinstance(edges, Mapping) and not all(isinstance(key, tuple) for key in edges)
    if hasattr(edges, "edges") and not hasattr(edges, "columns"):
        raise ValueError(
            "pass a graph's edges, graph.edges, with directed=False if it is undirected"
        )
    if is_named and any(set(role).isdisjoint(edges) for role in _ROLES[:2]):
        raise ValueError(
            "edges in a mapping must be {(source, target): weight}, or the columns 'source' and "
            "'target'; from_counts takes {from: {to: weight}}"
        )
    if is_named or hasattr(edges, "columns"):
        names = list(edges if is_named else getattr(edges, "column_names", edges.columns))
        columns = [as_array(edges[names[at]]) for at in edge_columns(names)]
    elif isinstance(edges, np.ndarray):
        columns = list(edges.T) if edges.ndim == 2 else []
    else:
        if isinstance(edges, Mapping):
            edges = [(*pair[:2], weight) for pair, weight in edges.items()]
        rows = list(edges) if np.iterable(edges) else []
        widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in rows}
        width = widths.pop() if len(widths) == 1 else 0
        if width == 3 and all(isinstance(row[2], Mapping) for row in rows):  # As NetworkX has it.
            rows = [(source, target, about.get("weight", 1)) for source, target, about in rows]
        columns = [np.fromiter(map(itemgetter(at), rows), object, len(rows)) for at in range(width)]
    shapes = {column.shape for column in columns}
    if len(columns) not in (2, 3) or shapes != {(columns[0].size,)} or not columns[0].size:
        raise ValueError("edges must be rows, all (source, target) or all (source, target, weight)")
    weights = numbers(columns[2], "weights", 1) if columns[2:] else np.ones(len(columns[0]))
    require(weights >= 0, weights, "weights", "at least 0")
    alike = columns[0].dtype.kind == columns[1].dtype.kind
    return np.concatenate(columns[:2], dtype=None if alike else object), weights


def labelled(
    values: Any, states: Iterable[Label] | None, sparing: bool = False
) -> tuple[Any, Iterable[Label] | None]:
    """A matrix and its states. A data frame, or {from: {to: number}}, is matched by name.

    A `sparing` frame may leave out rows and columns of zeros, as a cross-tabulation does.
    """
    if hasattr(values, "to_dicts"):  # Polars has no index: names of rows stand in a first column.
        names = values.columns[values.width == values.height + 1 :]
        if len(names) == values.width:
            return values.to_numpy(), names if states is None else states
        values = {name: dict(zip(names, row, strict=True)) for name, *row in values.rows()}
    if isinstance(values, Mapping):
        if not all(isinstance(row, Mapping) for row in values.values()):
            raise ValueError("a matrix given as a mapping must be {from: {to: number}}")
        seen = dict.fromkeys([*values, *(state for row in values.values() for state in row)])
        names = list(seen if states is None else states)
        labels, matrix = Labels.of(names, len(names), "state"), np.zeros((len(names),) * 2, object)
        for source, row in values.items():
            for target, number in row.items():
                matrix[labels.position(source, "state"), labels.position(target, "state")] = number
        return matrix, labels
    if not hasattr(values, "iloc") or values.ndim != 2:
        return values, states
    rows, columns = list(values.index), list(values.columns)
    if set(rows) != set(columns):
        unnamed = list(range(len(rows)))
        has_one_side = len(rows) == len(columns) and unnamed in (rows, columns)
        has_one_side &= None in (values.index.name, values.columns.name)
        if sparing and not has_one_side and set(rows) & set(columns):
            every = list(dict.fromkeys(columns + rows))
            return labelled(values.reindex(index=every, columns=every, fill_value=0), states)
        if not has_one_side:
            odd = listing(name for name in rows + columns if (name in rows) != (name in columns))
            raise ValueError(f"the rows and the columns must name the same states, but not {odd}")
        rows = columns = columns if rows == unnamed else rows
        values = values.set_axis(rows, axis=0).set_axis(rows, axis=1)
    if states is not None and set(states := list(states)) == set(rows):
        rows = list(states)
    return values.loc[rows, rows].to_numpy(), rows if states is None else states
