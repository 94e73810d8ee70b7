"""Between `WIDTH` scattered rows of a table and `WIDTH` consecutive columns of a plane.

Entries move in pairs: two shuffles then transpose sixteen of them.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from markovia.engine.cpu.simd.intrinsics import Memory, emitted
from markovia.engine.cpu.simd.operations import WIDTH, action
from markovia.engine.cpu.simd.vectors import INT64, Vector

Places = tuple[Any, ...]
"""The row of the table for each lane."""

places = emitted(lambda _: types.UniTuple(types.int64, WIDTH))
_FIRSTS = [lane - lane % 2 + lane % 2 * WIDTH for lane in range(WIDTH)]
_SECONDS = [lane + 1 for lane in _FIRSTS]


@places
def places_at(integers: Memory, first: Any) -> Places:
    """Consecutive entries, counting through all the array's axes."""
    builder = integers.builder
    indices = (builder.add(first, INT64(lane)) for lane in range(WIDTH))
    return tuple(builder.load(integers.address(index)) for index in indices)


@places
def places_of_codes(codes: Memory, rows: Places) -> Places:
    """The codes of these rows plus 1, which makes room for the code of what is missing."""
    builder = codes.builder
    return tuple(builder.add(builder.load(codes.address(row)), INT64(1)) for row in rows)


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


def _in_pairs(table: Memory, move: Callable[[list[Any]], None]) -> None:
    """Emit `move` for each pair of the table's columns, and for an odd one that is left."""
    builder, count = table.builder, table.shape[-1]
    last = builder.sub(count, INT64(1))
    with cgutils.for_range_slice(builder, INT64(0), last, INT64(2)) as (index, _):
        move([index, builder.add(index, INT64(1))])
    with builder.if_then(cgutils.is_not_null(builder, builder.and_(count, INT64(1)))):
        move([last])


@action
def read_rows(table: Memory, rows: Places, plane: Memory, column: Any) -> None:
    """`plane[k, column + lane] = table[rows[lane], k]`"""

    def move(indices: list[Any]) -> None:
        size = len(indices)
        entries = [table.read(table.address(row, indices[0]), size) for row in rows]
        vectors = _swapped([_joined(entries[first::size]) for first in range(size)])
        for index, vector in zip(indices, vectors, strict=True):
            plane.write(plane.address(index, column), vector)

    _in_pairs(table, move)


def _to_rows(table: Memory, rows: Places, plane: Memory, column: Any, adding: bool) -> None:
    def move(indices: list[Any]) -> None:
        size = len(indices)
        vectors = _swapped([plane.read(plane.address(index, column), WIDTH) for index in indices])
        for lane, row in enumerate(rows):
            vector, first = vectors[lane % size], lane - lane % size
            entries = vector.shuffled(vector, range(first, first + size))
            place = table.address(row, indices[0])
            table.write(place, entries + table.read(place, size) if adding else entries)

    _in_pairs(table, move)


@action
def write_rows(table: Memory, rows: Places, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] = plane[k, column + lane]`"""
    _to_rows(table, rows, plane, column, adding=False)


@action
def add_to_rows(table: Memory, rows: Places, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] += plane[k, column + lane]`"""
    _to_rows(table, rows, plane, column, adding=True)
