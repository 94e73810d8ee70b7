"""An external sort by DuckDB, for rows that are out of order across chunks.

Files that each hold one day of every sequence are the usual case. The rows travel as Arrow tables.
"""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, repeat
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, cast

import numpy as np
import pyarrow as pa

from markovia.core.threads import get_threads
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.sequences import take_steps, with_ordered_times
from markovia.data.time.order import across_midnight, falls, has_hours, with_repeated_hours
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk, by_chunk
from markovia.out_of_core.scan import summaries
from markovia.out_of_core.scan.files import source_rows
from markovia.out_of_core.scan.times import RowSample, TimedChunk, sample

MAX_THREADS, MEGABYTES_PER_THREAD = 4, 96
Table: TypeAlias = Any
"""An Arrow table of rows: "sequence", "row", then "c0", "c1", ... for each key and each field."""
ColumnType: TypeAlias = np.dtype[Any] | Array
"""The type of a column's numbers or times; or else its symbols, then None."""
_lock = threading.Lock()


@dataclass(frozen=True)
class ExternalSort:
    """The sort of some chunks into new ones of `size` rows, by sequence, time and file order.

    Whichever process needs the new chunks does the sort, once.
    """

    chunks: Sequence[TimedChunk]
    row_bounds: Ints
    """(chunks + 1,) the row at which each of `chunks` begins, then the number of rows."""
    size: int
    batch_size: int
    """The rows that may be held at once."""
    is_grouped: bool
    """Whether each sequence's rows already follow one another."""
    key_types: Sequence[np.dtype[Any]]
    field_types: Sequence[ColumnType]

    def run(self) -> list[summaries.ChunkSummary]:
        """The summary of each new chunk."""
        cache = spill.cache(self.chunks[0].cache)
        with _lock:
            return cache.get_or_make("summaries", lambda: list(self._sort(cache)))

    def earliest(self, count: int, names: Sequence[str]) -> list[RowSample]:
        """The named columns of the rows that sort first, in the order of the files."""
        chunks = range(min(-(-count // self.size), len(self.run())))
        rows = np.concatenate([source_rows(SortedChunk(self, at).load()) for at in chunks])
        wanted = by_chunk(np.sort(rows[:count]), self.row_bounds)
        return [sample(self.chunks[at], own, names) for at, (own,) in wanted.items()]

    def _sort(self, cache: spill.SpillCache) -> Iterator[summaries.ChunkSummary]:
        first, _, is_clock, _ = self.chunks[0].keyed()
        first = take_steps(first, np.array([0]))
        keys = [f"c{at}" for at in range(len(self.key_types))]
        number_of, weight_of = dict[Any, int](), dict[int, float]()
        tables = self._tables(number_of, weight_of)
        if is_clock or (keys and first.time_zone is None and has_hours(self.key_types[0])):
            tables = self._sorted_by_local_times(tables, keys, is_clock)
        else:
            tables = self._sorted(tables, keys)
        tables = _batches(tables, self.size)
        tables = chain([next(tables)], tables)  # Every sequence has its number by now.
        are_integers = all(type(name) is int and abs(name) < 2**63 for name in number_of)
        names = np.fromiter(number_of, np.int64 if are_integers else object)
        weights = np.array(list(weight_of.values()))
        for at, table in enumerate(tables):
            numbers, rows, *columns = (column.to_numpy() for column in table.columns)
            fields = list(map(_decoded, columns[len(keys) :], self.field_types))
            known_states = None if first.known_states is None else fields.pop()
            width, offsets = first.values.size, _offsets(numbers)
            data = first.replace(
                values=fields[0] if first.values.ndim == 1 else np.column_stack(fields[:width]),
                offsets=offsets,
                covariates=dict(zip(first.covariates, fields[width:], strict=True)),
                known_states=known_states,
                names=names[numbers[offsets[:-1]]] if self.chunks[0].layout.by else None,
                weights=weights[numbers[offsets[:-1]]] if weight_of else None,
                source_rows=rows,
                times=None,
                levels=first.levels,
            )
            if first.times is not None:
                times = columns[-1 if is_clock else 0].view(self.key_types[0])
                data = with_ordered_times(data, Times(times, first.time_zone), ROW)
            cache[at] = data
            yield summaries.summarise(data)

    def _tables(self, number_of: dict[Any, int], weight_of: dict[int, float]) -> Iterator[Table]:
        """Each chunk's rows. Sequences are numbered as they appear, in the two mappings."""
        types = [*self.key_types, *self.field_types]
        for chunk, first_row in zip(self.chunks, self.row_bounds, strict=False):
            data, keys, *_ = chunk.keyed()
            names = [None] if data.names is None else data.names.tolist()
            numbers = [number_of.setdefault(name, len(number_of)) for name in names]
            if data.weights is not None:
                for number, weight in zip(numbers, data.weights.tolist(), strict=True):
                    summaries.require_one_weight(weight_of.setdefault(number, weight), weight)
            sequences = np.array(numbers, np.uint32).repeat(data.lengths)
            columns = map(_encoded, [*keys, *summaries.fields_of(data).values()], types)
            named = {f"c{at}": column for at, column in enumerate(columns)}
            yield pa.table({"sequence": sequences, "row": source_rows(data) + first_row, **named})

    def _sorted_by_local_times(
        self, tables: Iterable[Table], keys: list[str], is_clock: bool
    ) -> Iterator[Table]:
        """The rows in order of a last column, "shifted": the times past midnight or a clock change.

        Only the order in the files shows where a clock starts again, so that order comes first. A
        sequence that is too long for one batch passes its last two rows to the next.
        """
        shift = across_midnight if is_clock else with_repeated_hours
        tables = tables if self.is_grouped else self._sorted(tables, [])
        scratch, has_falls = spill.SpillCache(), False
        tail, last = [np.zeros(0, np.int64)] * (1 + len(keys)), None
        for at, table in enumerate(_batches(tables, self.batch_size, keeps_sequences=True)):
            pairs = zip(tail, table.select(["sequence", *keys]).columns, strict=True)
            numbers, times, *ties = rows = [np.append(a, b.to_numpy()) for a, b in pairs]
            offsets, start = _offsets(numbers), len(tail[0])
            if start or falls([times], offsets).any():
                times = shift(times.view(self.key_types[0]), offsets).astype(np.int64)
                times[: offsets[1]] += last - times[start - 1] if start else 0
            has_falls |= bool(falls([times, *ties], offsets).any())
            scratch[at] = table.append_column("shifted", [times[start:]])
            tail, last = [column[offsets[-2] :][-2:] for column in rows], times[-1]
        tables = map(scratch.__getitem__, range(at + 1))
        return self._sorted(tables, ["shifted", *keys[1:]]) if has_falls else tables

    def _sorted(self, tables: Iterable[Table], keys: list[str]) -> Iterator[Table]:
        """The rows by sequence, then by these keys, then as they stand in the files."""
        import duckdb

        threads = min(get_threads(), MAX_THREADS)
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": threads,
            # Each thread holds a few blocks of every column, however few the rows.
            "memory_limit": f"{threads * (MEGABYTES_PER_THREAD + len(self.field_types))}MB",
        }
        # DuckDB works on another thread, so that this one is free to take a Ctrl-C.
        with (
            TemporaryDirectory() as folder,
            duckdb.connect(config=settings | {"temp_directory": folder}) as database,
            ThreadPoolExecutor(1) as pool,
        ):
            try:
                database.execute("set enable_progress_bar = false")
                for at, table in enumerate(_batches(tables, self.batch_size)):
                    rows = database.from_arrow(table)
                    pool.submit(rows.insert_into if at else rows.create, "unsorted").result()
                query = database.table("unsorted").sort("sequence", *keys, "row")
                batches = pool.submit(query.arrow, self.batch_size).result()
                while batch := pool.submit(next, batches, None).result():
                    yield pa.table(batch)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                problem = str(error).splitlines()[0]
                raise OSError(f"the rows could not be sorted in {folder}: {problem}") from None
            finally:
                database.interrupt()


@dataclass(frozen=True)
class SortedChunk(Chunk):
    """One chunk of a sort. Its `source_rows` count through all the files."""

    sort: ExternalSort
    index: int

    def load(self) -> Sequences:
        if "summaries" not in (cache := spill.cache(self.sort.chunks[0].cache)):
            self.sort.run()
        return cast(Sequences, cache[self.index])

    def place(self, step: int) -> str:
        row, bounds = source_rows(self.load())[step], self.sort.row_bounds
        chunk = self.sort.chunks[at := int(bounds.searchsorted(row, "right")) - 1]
        return f"{chunk.part.title}, {chunk.table().place(row - bounds[at])}"


def field_type(covering: Collection[Any]) -> ColumnType:
    """The type of a field that has these covering values."""
    if all(type(value) in (int, float) for value in covering):
        return np.array(list(covering)).dtype
    return np.fromiter([*covering, None], object)


def _encoded(values: Array, kind: ColumnType) -> Any:
    """Numbers for DuckDB. Symbols become their positions, which take less room."""
    if not isinstance(kind, np.dtype):
        code_of = {symbol: at for at, symbol in enumerate(kind)}
        return np.fromiter(map(code_of.get, values.tolist(), repeat(-1)), np.int32, len(values))
    if kind.kind in "Mm":
        return values.astype(kind, copy=False).view(np.int64)
    return pa.array(values, from_pandas=True).cast(pa.from_numpy_dtype(kind), safe=False)


def _decoded(numbers: Array, kind: ColumnType) -> Array:
    return numbers if isinstance(kind, np.dtype) else kind[numbers]


def _batches(tables: Iterable[Table], size: int, keeps_sequences: bool = False) -> Iterator[Table]:
    """The same rows, `size` at a time; or with `keeps_sequences`, fewer if that keeps one whole."""
    held, count = [], 0
    for table in tables:
        held.append(table)
        count += len(table)
        while count > size:
            rows, cut = pa.concat_tables(held), size
            if keeps_sequences:
                numbers = rows["sequence"][: size + 1].to_numpy()
                cut = int(numbers.searchsorted(numbers[-1])) or size
            yield rows[:cut].combine_chunks()
            held, count = [rows[cut:]], count - cut
    yield pa.concat_tables(held).combine_chunks()


def _offsets(numbers: Ints) -> Ints:
    return np.concatenate([[0], np.flatnonzero(numbers[1:] != numbers[:-1]) + 1, [len(numbers)]])
