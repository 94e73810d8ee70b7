"""Matrices from edge lists, data frames and nested mappings."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from markovia.chain.matrices import Matrix, sparse
from markovia.chain.states import Names, state_labels
from markovia.core.checks import numbers, require
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import MISSING, Labels
from markovia.core.types import Array, Floats, Ints
from markovia.data.arrays import as_array

_COLUMN_NAMES = (
    ("source", "from", "src", "origin"),
    ("target", "to", "dst", "destination"),
    ("weight", "count"),
)


def encode_states(values: Array, states: Names = None) -> tuple[Labels, Ints]:
    """The states, which are those seen unless given, and the code of each value."""
    kind = values.dtype.kind
    if states is not None:
        labels = state_labels(states)
    elif values.dtype == "U1" and values.view(np.int32).all():
        points, codes = encode_states(values.view(np.int32))
        return Labels(map(chr, points)), codes
    elif kind == "i" and int(values.max()) - (low := int(values.min())) < 4 * values.size:
        offsets = np.subtract(values, low, dtype=np.int64)
        seen = np.bincount(offsets) > 0
        return Labels((seen.nonzero()[0] + low).tolist()), (seen.cumsum() - 1).take(offsets)
    else:
        labels = Labels.seen_in(values)
    return labels, labels.codes(values)


def join_states(first: Array, second: Array) -> Array:
    """Two arrays of states end to end, without turning numbers into strings."""
    same_kind = first.dtype.kind == second.dtype.kind
    return np.concatenate((first, second), dtype=None if same_kind else object)


def edge_matrix(edges: Any, states: Names, directed: bool) -> tuple[Matrix, Labels]:
    """The sparse matrix of total weights, and its states."""
    endpoints, weights = _endpoints_and_weights(edges)
    labels, codes = encode_states(endpoints, states)
    if codes[at := int(codes.argmin())] < 0:
        place = f"edge {at % len(weights)}"
        if codes[at] == MISSING:
            raise ValueError(f"{place} lacks one of its two states")
        raise UnknownNameError("state", endpoints[at], labels, place)
    pairs = codes.astype(np.int32).reshape(2, -1)
    if not directed:
        not_loop = pairs[0] != pairs[1]
        pairs = np.hstack((pairs, pairs[::-1, not_loop]))
        weights = np.append(weights, weights[not_loop])
    return sparse((weights, tuple(pairs)), (len(labels), len(labels))), labels


def edge_columns(names: Sequence[Any]) -> list[int]:
    """The columns of the source, the target and any weight: by name, or else in that order.

    Empty if the names show that the source or the target is lacking.
    """
    words = [str(name).strip().casefold() for name in names]
    source, target, weight = (
        [at for at, word in enumerate(words) if word in aliases][:1] for aliases in _COLUMN_NAMES
    )
    if source and target:
        others = [at for at in range(len(words)) if at not in source + target]
        return source + target + (weight or (others if len(others) == 1 else []))
    return [] if weight and weight[0] < 2 else list(range(len(words)))


def _endpoints_and_weights(edges: Any) -> tuple[Array, Floats]:
    """The sources followed by the targets, and the weights."""
    is_named = isinstance(edges, Mapping) and not all(isinstance(key, tuple) for key in edges)
    if hasattr(edges, "edges") and not hasattr(edges, "columns"):
        raise ValueError("pass a graph's edges, graph.edges, with directed=False if undirected")
    if is_named and any(set(aliases).isdisjoint(edges) for aliases in _COLUMN_NAMES[:2]):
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
            rows = [(*ends, attributes.get("weight", 1)) for *ends, attributes in rows]
        columns = [np.fromiter(map(itemgetter(at), rows), object, len(rows)) for at in range(width)]
    shapes = {column.shape for column in columns}
    if len(columns) not in (2, 3) or shapes != {(columns[0].size,)} or not columns[0].size:
        raise ValueError("edges must be rows, all (source, target) or all (source, target, weight)")
    weights = numbers(columns[2], "weights", 1) if columns[2:] else np.ones(len(columns[0]))
    require(weights >= 0, weights, "weights", "at least 0")
    return join_states(*columns[:2]), weights


def labelled(values: Any, states: Names, allow_partial: bool = False) -> tuple[Any, Names]:
    """A matrix and its states. A data frame, or {from: {to: number}}, is matched by name.

    With `allow_partial`, a frame may omit rows and columns of zeros, as a cross-tabulation does.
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
        labels = state_labels(seen if states is None else states)
        matrix = np.zeros((len(labels), len(labels)), object)
        for source, row in values.items():
            for target, number in row.items():
                matrix[labels.position(source, "state"), labels.position(target, "state")] = number
        return matrix, labels
    if not hasattr(values, "iloc") or values.ndim != 2:
        return values, states
    rows, columns = list(values.index), list(values.columns)
    if set(rows) != set(columns):
        unnamed = list(range(len(rows)))
        one_axis_named = len(rows) == len(columns) and unnamed in (rows, columns)
        one_axis_named &= None in (values.index.name, values.columns.name)
        if allow_partial and not one_axis_named and set(rows) & set(columns):
            names = list(dict.fromkeys(columns + rows))
            return labelled(values.reindex(index=names, columns=names, fill_value=0), states)
        if not one_axis_named:
            odd = listing(name for name in rows + columns if (name in rows) != (name in columns))
            raise ValueError(f"the rows and the columns must name the same states, but not {odd}")
        rows = columns = columns if rows == unnamed else rows
        values = values.set_axis(rows, axis=0).set_axis(rows, axis=1)
    if states is not None and set(states := list(states)) == set(rows):
        rows = list(states)
    return values.loc[rows, rows].to_numpy(), rows if states is None else states
