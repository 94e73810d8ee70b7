"""Parquet files, read a column at a time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from markovia.core.threads import get_threads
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
    table.index_columns = file.index_columns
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
    """An open file, and the places at which earlier reads of its columns stopped.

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
        index = (self.schema.pandas_metadata or {}).get("index_columns", ())
        self.index_columns = tuple(at for at, name in enumerate(self.schema.names) if name in index)
        self._cursors: dict[int, dict[int, tuple[Any, Iterator[Any]]]] = defaultdict(dict)
        """By column and row: the rest of the batch in hand, and the batches after it."""

    def read(self, column: int, rows: range) -> Any:
        """These rows of a column, as one Arrow array."""
        field, cursors = self.schema.field(column), self._cursors[column]
        row, batch, batches = self._cursor(column, rows.start)
        pieces = []
        while row < rows.stop:
            batch = batch if len(batch) else next(batches)[field.name]
            wanted, batch = batch[: rows.stop - row], batch[rows.stop - row :]
            if row + len(wanted) > rows.start:
                pieces.append(wanted[max(rows.start - row, 0) :])
            row += len(wanted)
        if row < self.bounds[-1]:
            cursors[row] = batch, batches
        for oldest in list(cursors)[: -2 * get_threads() - 2]:
            cursors.pop(oldest, None)
        cells = pa.chunked_array(pieces, field.type).combine_chunks()
        cells.validate(full=True)
        return cells

    def _cursor(self, column: int, start: int) -> tuple[int, Any, Iterator[Any]]:
        """The nearest place, at or before a row, from which a column can be read."""
        group = int(self.bounds.searchsorted(start, "right")) - 1
        first, cursors = int(self.bounds[group]), self._cursors[column]
        for row in sorted(cursors.copy(), reverse=True):
            if first <= row <= start:
                with suppress(KeyError):  # Another thread took it.
                    return row, *cursors.pop(row)
        groups, names = range(group, len(self.bounds) - 1), [self.schema.field(column).name]
        return first, (), self._file.iter_batches(_BATCH_ROWS, groups, names, use_threads=False)


@lru_cache(maxsize=2)
def _shared_file(path: Path, *_size_and_time: int) -> _File:
    return _File(path)
