"""Parquet files, read a column at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from markovia.io.tables.table import Request
from markovia.io.tables.typed import TypedTable

_BATCH_ROWS = 1 << 16


def read_parquet(source: Path | bytes, request: Request, rows: range | None = None) -> TypedTable:
    """The table in a file or in its content; with `rows`, only that part of it."""
    with _naming_damage(request.title):
        if rows is None or isinstance(source, bytes):
            file = _File(source)
        else:
            file = _shared_file(source, source.stat().st_size, source.stat().st_mtime_ns)
    part = range(file.bounds[-1]) if rows is None else rows

    def load(column: int) -> Any:
        with _naming_damage(request.title):
            return file.read(column, part)

    table = TypedTable(request, file.schema, load, range(part.start + 1, part.stop + 1))
    index = (file.schema.pandas_metadata or {}).get("index_columns", ())
    table.index_columns = tuple(at for at, name in enumerate(file.schema.names) if name in index)
    return table


@contextmanager
def _naming_damage(title: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, ValueError, StopIteration) as error:
        cause = " ".join(str(error).split()) or "rows are lacking"
        raise ValueError(f"{title} is a damaged or unfinished Parquet file ({cause:.80})") from None


class _File:
    """An open file, and where each thread stopped in each of its columns.

    A row group can be read only from its start, and may hold the whole file. So each part of a
    scan goes on from where an earlier part stopped.
    """

    def __init__(self, source: Path | bytes) -> None:
        self._file = pq.ParquetFile(
            pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(str(source)),
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        self.schema, metadata = self._file.schema_arrow, self._file.metadata
        sizes = (metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
        self.bounds = np.cumsum([0, *sizes])
        self._cursors: dict[tuple[int, int], tuple[int, Any, Iterator[Any]]] = {}
        """By thread and column: the next row, the rest of its batch, and the batches after it."""

    def read(self, column: int, rows: range) -> Any:
        """These rows of a column, as one Arrow array."""
        field, group = self.schema.field(column), self.bounds.searchsorted(rows.start, "right") - 1
        row, batch, batches = self._cursors.pop((get_ident(), column), (-1, (), iter(())))
        if not self.bounds[group] <= row <= rows.start:
            row, batch, groups = self.bounds[group], (), range(group, len(self.bounds) - 1)
            batches = self._file.iter_batches(_BATCH_ROWS, groups, [field.name], use_threads=False)
        slices = []
        while row < rows.stop:
            batch = batch if len(batch) else next(batches)[field.name]
            wanted, batch = batch[: rows.stop - row], batch[rows.stop - row :]
            if row + len(wanted) > rows.start:
                slices.append(wanted[max(rows.start - row, 0) :])
            row += len(wanted)
        if row < self.bounds[-1]:
            self._cursors[get_ident(), column] = row, batch, batches
        cells = pa.chunked_array(slices, field.type).combine_chunks()
        cells.validate(full=True)
        return cells


@lru_cache(maxsize=2)
def _shared_file(path: Path, *_size_and_time: int) -> _File:
    return _File(path)
