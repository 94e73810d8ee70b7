"""An external sort by DuckDB, for rows that are out of order across chunks.

Files that each hold one day of every sequence are the usual case. The rows travel as Arrow tables.
"""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeAlias, cast

import numpy as np

from markovia.core.threads import get_threads
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.sequences import take_steps, with_ordered_times
from markovia.data.time.order import across_midnight, falls, has_hours, with_repeated_hours
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.scan import outline
from markovia.out_of_core.scan.files import source_rows

MAX_THREADS, MEGABYTES_PER_THREAD = 4, 96
Table: TypeAlias = Any
"""An Arrow table of rows: "sequence", "row", each key and each field."""
_lock = threading.Lock()


@dataclass(frozen=True)
class ExternalSort:
    """The sort of some chunks into new ones of `size` rows, by sequence, time and file order.

    Whichever process needs the new chunks does the sort, once.
    """

    chunks: Sequence[outline.TimedChunk]
    row_bounds: Ints
    """(chunks + 1,) the row at which each of `chunks` begins, then the number of rows."""
    size: int
    batch_size: int
    """The rows that may be held at once."""
    is_grouped: bool
    """Whether each sequence's rows already follow one another."""
    key_types: Sequence[np.dtype[Any]]
    field_types: Sequence[np.dtype[Any] | Array]
    """As `field_type` gives them."""

    def summaries(self) -> list[outline.ChunkSummary]:
        """The summary of each new chunk."""
        cache = spill.cache(self.chunks[0].cache)
        with _lock:
            return cache.get_or_make("summaries", lambda: list(self._sort(cache)))

    def place(self, row: int) -> str:
        """The file and line of a position among all the files' rows."""
        at = int(self.row_bounds.searchsorted(row, "right")) - 1
        chunk = self.chunks[at]
        return f"{chunk.part.title}, {chunk.table().place(row - self.row_bounds[at])}"

    def _sort(self, cache: spill.SpillCache) -> Iterator[outline.ChunkSummary]:
        import pyarrow as pa

        first, _, is_clock, _ = self.chunks[0].keyed()
        keys = [f"key{at}" for at in range(len(self.key_types))]
        is_local = keys and first.time_zone is None and has_hours(self.key_types[0])
        adjust = across_midnight if is_clock else with_repeated_hours if is_local else None
        first = take_steps(first, np.array([0]))
        number_of, weight_of = dict[Any, int](), dict[int, float]()
        tables = self._tables(number_of, weight_of)
        if not self.is_grouped:
            # Only the order in the files shows where a clock starts again.
            tables = self._sorted(tables, [] if adjust else keys)
        with TemporaryFile() as scratch:
            writer, is_in_order = None, True
            for table, has_falls in self._shifted(tables, adjust):
                writer = writer or pa.ipc.new_stream(scratch, table.schema)
                writer.write_table(table)
                is_in_order &= not has_falls
            scratch.seek(0)
            tables = (pa.table(batch) for batch in pa.ipc.open_stream(scratch))
            tables = tables if is_in_order else self._sorted(tables, ["shifted", *keys[1:]])
            names = _name_array(list(number_of)) if self.chunks[0].layout.by else None
            weights = np.array(list(weight_of.values())) if weight_of else None
            for at, table in enumerate(_batches(tables, self.size)):
                data = self._sequences(table, first, names, weights)
                if first.times is not None:
                    times = table["shifted" if is_clock else "key0"].to_numpy()
                    times = Times(times.view(self.key_types[0]), first.time_zone)
                    data = with_ordered_times(data, times, ROW)
                cache[at] = data
                yield outline.summarise(data)

    def _tables(self, number_of: dict[Any, int], weight_of: dict[int, float]) -> Iterator[Table]:
        """Each chunk's rows. Sequences are numbered as they appear, in the two mappings."""
        import pyarrow as pa

        for chunk, first_row in zip(self.chunks, self.row_bounds, strict=False):
            data, keys, *_ = chunk.keyed()
            names = [None] if data.names is None else data.names.tolist()
            numbers = [number_of.setdefault(name, len(number_of)) for name in names]
            if data.weights is not None:
                for number, weight in zip(numbers, data.weights.tolist(), strict=True):
                    outline.require_one_weight(weight_of.setdefault(number, weight), weight)
            columns = {"sequence": np.array(numbers, np.uint32).repeat(data.lengths)}
            columns["row"] = source_rows(data) + first_row
            for at, (key, kind) in enumerate(zip(keys, self.key_types, strict=True)):
                columns[f"key{at}"] = _as_numbers(key.astype(kind, copy=False))
            for at, values in enumerate(outline.fields_of(data).values()):
                columns[f"field{at}"] = _to_arrow(values, self.field_types[at])
            yield pa.table(columns)

    def _sequences(
        self, table: Table, like: Sequences, names: Array | None, weights: Array | None
    ) -> Sequences:
        """The inverse of `_tables`, but for the times."""
        fields = [
            _from_arrow(table[f"field{at}"], kind) for at, kind in enumerate(self.field_types)
        ]
        known_states = None if like.known_states is None else fields.pop()
        width, offsets = like.values.size, _offsets(numbers := table["sequence"].to_numpy())
        return like.replace(
            values=fields[0] if like.values.ndim == 1 else np.column_stack(fields[:width]),
            offsets=offsets,
            covariates=dict(zip(like.covariates, fields[width:], strict=True)),
            known_states=known_states,
            names=None if names is None else names[numbers[offsets[:-1]]],
            weights=None if weights is None else weights[numbers[offsets[:-1]]],
            source_rows=table["row"].to_numpy(),
            times=None,
            levels=like.levels,
        )

    def _shifted(self, tables: Iterable[Table], adjust: Any) -> Iterator[tuple[Table, bool]]:
        """Batches with a column "shifted", the times after `adjust`; and whether those fall.

        A sequence that is too long for one batch passes its last two rows to the next.
        """
        if not self.key_types:
            yield from ((table, False) for table in tables)
            return
        columns = ["sequence", *(f"key{at}" for at in range(len(self.key_types)))]
        tail, last = [np.array([], np.int64)] * len(columns), None
        for table in _batches(tables, self.batch_size, keeps_sequences=True):
            pairs = zip(tail, table.select(columns).columns, strict=True)
            numbers, times, *ties = rows = [np.append(a, b.to_numpy()) for a, b in pairs]
            order, offsets, start = times, _offsets(numbers), len(tail[0])
            if adjust and (start or falls([times], offsets).any()):
                order = _as_numbers(adjust(times.view(self.key_types[0]), offsets)).copy()
                order[: offsets[1]] += last - order[start - 1] if start else 0
            has_falls = bool(falls([order, *ties], offsets).any())
            yield table.append_column("shifted", [order[start:]]), has_falls
            tail, last = [column[offsets[-2] :][-2:] for column in rows], order[-1]

    def _sorted(self, tables: Iterable[Table], keys: list[str]) -> Iterator[Table]:
        """The rows by sequence, then by these keys, then as they stand in the files."""
        import duckdb
        import pyarrow as pa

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
        cache = spill.cache(self.sort.chunks[0].cache)
        if "summaries" not in cache:
            self.sort.summaries()
        return cast(Sequences, cache[self.index])

    def place(self, step: int) -> str:
        return self.sort.place(source_rows(self.load())[step])


def field_type(covering: Collection[Any]) -> np.dtype[Any] | Array:
    """From a field's covering values, the type of its numbers; or else its symbols, then None."""
    if all(type(value) in (int, float) for value in covering):
        return np.array(list(covering)).dtype
    return np.fromiter([*covering, None], object)


def _to_arrow(values: Array, kind: np.dtype[Any] | Array) -> Any:
    """Symbols are sorted as their positions, which take less room."""
    import pyarrow as pa

    if isinstance(kind, np.dtype):
        return pa.array(values, from_pandas=True).cast(pa.from_numpy_dtype(kind), safe=False)
    code_of = {symbol: at for at, symbol in enumerate(kind)}
    return np.fromiter(map(code_of.get, values.tolist(), repeat(-1)), np.int32, len(values))


def _from_arrow(column: Any, kind: np.dtype[Any] | Array) -> Array:
    return np.asarray(column.to_numpy() if isinstance(kind, np.dtype) else kind[column.to_numpy()])


def _batches(tables: Iterable[Table], size: int, keeps_sequences: bool = False) -> Iterator[Table]:
    """The same rows, `size` at a time; or with `keeps_sequences`, fewer if that keeps one whole."""
    import pyarrow as pa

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


def _as_numbers(key: Array) -> Array:
    return key.view(np.int64) if key.dtype.kind in "Mm" else key


def _name_array(names: list[Any]) -> Array:
    are_integers = all(type(name) is int and abs(name) < 2**63 for name in names)
    return np.fromiter(names, np.int64 if are_integers else object, len(names))
