"""Copies between some rows of a table and the columns of a plane, transposed in registers.

Column `c` of the plane goes with row `rows[c]` of the table; or, unless `codes` is None, with row
`codes[rows[c]] + 1`, which leaves the first row for the code of a missing observation. Each
operation takes the columns from `first` up to `stop`, which is at least `WIDTH`.
"""

from collections.abc import Callable
from typing import Any

from markovia.engine.cpu.simd.operations import WIDTH, void
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.cpu.simd.vectors import Memory, Vector

Move = Callable[[list[Any], list[Any]], None]
"""Takes where a run of entries begins in each lane's row, and their addresses in the plane."""


def _joined(vectors: list[Vector]) -> Vector:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffled(second, range(2 * first.lanes)) for first, second in pairs]
    return vectors[0]


def _transposed(vectors: list[Vector]) -> list[Vector]:
    """With each square transposed, of as many lanes as there are vectors: a power of two."""
    for bit in (1 << power for power in range(len(vectors).bit_length() - 1)):
        lows = [lane + (WIDTH - bit) * bool(lane & bit) for lane in range(WIDTH)]
        vectors = [
            vectors[at & ~bit].shuffled(vectors[at | bit], [lane + (at & bit) for lane in lows])
            for at in range(len(vectors))
        ]
    return vectors


def _for_runs(
    move: Move, table: Memory, codes: Any, rows: Memory, plane: Memory, first: Any, stop: Any
) -> None:
    def on_run(index: Any, size: int) -> None:
        def on_vector(column: Any) -> None:
            column = rows.plus(column, 0, limit=rows.plus(stop, -WIDTH))
            chosen = [rows.get(rows.address(rows.plus(column, lane))) for lane in range(WIDTH)]
            for row in chosen:  # The lanes are more streams than the processor follows by itself.
                table.prefetch(table.address(row, index) if codes is None else codes.address(row))
            if codes is not None:
                chosen = [codes.get(codes.address(row)) for row in chosen]
            in_plane = [plane.address(plane.plus(index, at), column) for at in range(size)]
            move([table.address(row, entry) for row in chosen], in_plane)

        entry = index if codes is None else table.plus(index, table.shape[-1])
        table.for_range(first, stop, WIDTH, on_vector)

    table.for_column_runs(TILE, on_run)


@void
def read_rows(
    table: Memory, codes: Any, rows: Memory, plane: Memory, first: Any, stop: Any
) -> None:
    """`plane[k, c] = table[row, k]`"""

    def move(in_table: list[Any], in_plane: list[Any]) -> None:
        size = len(in_plane)
        runs = [table.read(address, size) for address in in_table]
        vectors = _transposed([_joined(runs[at::size]) for at in range(size)])
        for address, vector in zip(in_plane, vectors, strict=True):
            plane.write(address, vector)

    _for_runs(move, table, codes, rows, plane, first, stop)


@void
def write_steps(by_row: Memory, rows: Memory, step: Any, by_column: Memory, lanes: Any) -> None:
    """`by_row[rows[lane] + step + t] = by_column[t * lanes + lane]`, for `WIDTH` of each."""
    columns = [0]
    while len(columns) < WIDTH:
        columns.append(by_column.plus(lanes, columns[-1]))
    vectors = _transposed([by_column.read(by_column.address(at), WIDTH) for at in columns])
    for lane, vector in enumerate(vectors):
        address = by_row.address(rows.plus(rows.get(rows.address(lane)), step))
        by_row.prefetch(address)
        by_row.write(address, vector)


@void
def write_rows(
    table: Memory, codes: Any, rows: Memory, plane: Memory, first: Any, stop: Any
) -> None:
    """`table[row, k] = plane[k, c]`; with `codes`, which repeat, it is `+=`."""

    def move(in_table: list[Any], in_plane: list[Any]) -> None:
        size = len(in_plane)
        vectors = _transposed([plane.read(address, WIDTH) for address in in_plane])
        for lane, address in enumerate(in_table):
            vector, begin = vectors[lane % size], lane - lane % size
            run = vector.shuffled(vector, range(begin, begin + size))
            table.write(address, run if codes is None else run + table.read(address, size))

    _for_runs(move, table, codes, rows, plane, first, stop)
