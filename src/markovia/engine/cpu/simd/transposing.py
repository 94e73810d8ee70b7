"""Between `WIDTH` scattered rows of a table and `WIDTH` consecutive columns of a plane.

Entries move in pairs: two shuffles then transpose sixteen of them.
"""

from typing import Any

from numba import types

from markovia.engine.cpu.simd.intrinsics import emitted
from markovia.engine.cpu.simd.operations import WIDTH, void
from markovia.engine.cpu.simd.vectors import Memory, Vector

Indices = tuple[Any, ...]
"""The row of the table for each lane."""

_indices = emitted(lambda _: types.UniTuple(types.int64, WIDTH))
_FIRSTS = [lane - lane % 2 + lane % 2 * WIDTH for lane in range(WIDTH)]
_SECONDS = [lane + 1 for lane in _FIRSTS]


@_indices
def load_indices(integers: Memory, first: Any) -> Indices:
    """Consecutive entries, counting through all the array's axes."""
    return tuple(integers.get(integers.address(integers.plus(first, at))) for at in range(WIDTH))


@_indices
def rows_of_codes(codes: Memory, rows: Indices) -> Indices:
    """The codes of these rows plus 1, which makes room for the code of a missing observation."""
    return tuple(codes.plus(codes.get(codes.address(row)), 1) for row in rows)


def _joined(vectors: list[Vector]) -> Vector:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffled(second, range(2 * first.lanes)) for first, second in pairs]
    return vectors[0]


def _swapped(vectors: list[Vector]) -> list[Vector]:
    """Two vectors with each square of 2 by 2 transposed; or one as it is."""
    if len(vectors) == 1:
        return vectors
    return [vectors[0].shuffled(vectors[1], lanes) for lanes in (_FIRSTS, _SECONDS)]


@void
def read_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`plane[k, column + lane] = table[rows[lane], k]`"""

    def copy(indices: list[Any]) -> None:
        size = len(indices)
        entries = [table.read(table.address(row, indices[0]), size) for row in rows]
        vectors = _swapped([_joined(entries[first::size]) for first in range(size)])
        for index, vector in zip(indices, vectors, strict=True):
            plane.write(plane.address(index, column), vector)

    table.for_column_pairs(copy)


def _to_rows(table: Memory, rows: Indices, plane: Memory, column: Any, adding: bool) -> None:
    def copy(indices: list[Any]) -> None:
        size = len(indices)
        vectors = _swapped([plane.read(plane.address(index, column), WIDTH) for index in indices])
        for lane, row in enumerate(rows):
            vector, first = vectors[lane % size], lane - lane % size
            entries = vector.shuffled(vector, range(first, first + size))
            address = table.address(row, indices[0])
            table.write(address, entries + table.read(address, size) if adding else entries)

    table.for_column_pairs(copy)


@void
def write_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] = plane[k, column + lane]`"""
    _to_rows(table, rows, plane, column, adding=False)


@void
def add_to_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] += plane[k, column + lane]`"""
    _to_rows(table, rows, plane, column, adding=True)
