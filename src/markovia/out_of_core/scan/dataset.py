"""`scan`: data in files that need not fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.data.tables.columns import FEW_SYMBOLS
from markovia.data.tables.interleaving import SAMPLE_ROWS
from markovia.data.tables.layout import Expected, Layout, Names
from markovia.data.time.steps import ROW
from markovia.io.streams import PathLike
from markovia.io.tables.reading import TableData, request_for
from markovia.io.tables.table import FileTable, Request
from markovia.out_of_core.chunks import ChunkIndex
from markovia.out_of_core.scan import times
from markovia.out_of_core.scan.files import HEAD_LINES, Field, FileChunk, file_parts, files_named
from markovia.out_of_core.scan.grid import GridChunks
from markovia.out_of_core.scan.sorting import ExternalSort, SortedChunk, field_type
from markovia.out_of_core.scan.summaries import IndexBuilder, summarise_file_chunk
from markovia.out_of_core.scan.times import SampleTable, TimedChunk

if TYPE_CHECKING:
    from markovia.inference.model import Model

MAX_CHUNK_ROWS, MAX_CHUNK_CELLS = 1 << 20, 1 << 22
MANY_SMALL = 64
"""More chunks than this, if they are this many times too small, are merged by sorting."""
MAX_HEADS = 100
"""The most files whose heads are read to find the time of the rows."""


def scan(
    pattern: PathLike | Iterable[PathLike],
    columns: Names = None,
    by: Names = None,
    sort_by: Names = None,
    *,
    step: Any = "auto",
    wide: bool = False,
    covariates: Names = None,
    known_states: str | None = None,
    weights: str | None = None,
    date_order: str | None = None,
    expect: Any = None,
    piece_rows: int | None = None,
    **options: Any,
) -> "Scan":
    """The sequences in many files or one large one, to be read a chunk at a time.

    They are what `read` would find in the files put end to end, and the arguments are the same.
    `fit`, `select`, `fit_chain`, `HMM.log_likelihood` and `HMM.log_likelihoods` take the result,
    and its `decode` writes states to files.

    Args:
        pattern: a file, a folder, a pattern such as "logs/**/*.parquet", or a list of these.
        piece_rows: about how many rows a chunk holds; by default, up to a million.

    >>> import markovia as mk, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "monday.csv").write_text("site,count\\na,1\\nb,9\\n")
    ...     _ = pathlib.Path(folder, "tuesday.csv").write_text("site,count\\na,2\\n")
    ...     mk.scan(folder, "count", by="site").lengths.tolist()
    [2, 1]
    """
    layout = Layout(wide=wide).updated(columns=columns, by=by, sort_by=sort_by, weights=weights)
    layout = layout.updated(covariates=covariates, known_states=known_states)
    layout = layout.updated(step=step, date_order=date_order)
    return Scan(pattern, layout, expect, piece_rows, **options)


class Scan(GridChunks):
    """What `scan` returns. Only the heads of the first files are read until the data is used."""

    def __init__(
        self,
        pattern: PathLike | Iterable[PathLike],
        layout: Layout,
        expect: Expected = None,
        piece_rows: int | None = None,
        **options: Any,
    ) -> None:
        self.files = files_named(pattern)
        self._paths = {name: str(Path(name).absolute()) for name in self.files}
        request = request_for(self.files[0], layout, expect, **options)
        if (first := next(self._heads(request, HEAD_LINES), None)) is None:
            raise ValueError(f"{self.files[0]} has no rows of data")
        chunk, table = first
        # With no header, names that are not the file's own stand for all its columns.
        is_renamed = table.headings is None and layout.named and layout.named[0] not in table.names
        is_untimed = layout.wide or table.fixed_layout or is_renamed or layout.step == ROW
        if layout.sort_by or not is_untimed:
            layout = times.with_times(layout, self._first_rows(request, table))
        in_head = layout
        if layout.sort_by:  # The head alone may show neither the step nor the order of the dates.
            in_head = replace(layout, step=ROW, reading=times.readings_of(table, layout)[0])
        self.head = head = replace(chunk, request=replace(request, layout=in_head)).parse(table)
        """The first rows, from which the role of each column was settled."""
        self.layout = untimed = replace(head.layout, step=layout.step, reading=layout.reading)
        if layout.sort_by:
            unnamed = (name for name in table.names if name not in head.layout.named)
            columns = head.layout.columns or tuple(unnamed)
            untimed = replace(self.layout, columns=columns, sort_by=(), step=ROW, is_adopted=True)
        self._request = replace(request, layout=untimed)
        width = max(len(self.layout.named), head.data.values[:1].size)
        self._batch_rows = max(min(MAX_CHUNK_ROWS, MAX_CHUNK_CELLS // width), 1)
        size = self._batch_rows if piece_rows is None else piece_rows
        self.piece_rows = whole_number(size, "piece_rows", 1)

    def _heads(self, request: Request, size: int) -> Iterator[tuple[FileChunk, FileTable]]:
        """The first rows of each file that has any."""
        for name, path in self._paths.items():
            for part in file_parts(path, name, request, size, limit=1):
                if (table := (chunk := FileChunk(request, part, "")).table()).n_rows:
                    yield chunk, table

    def _first_rows(self, request: Request, first: FileTable) -> SampleTable:
        """The heads of the first files, end to end."""
        count = max(min(len(self.files), MAX_HEADS, MAX_HEADS**2 // len(first.names)), 1)
        size = min(SAMPLE_ROWS, MAX_CHUNK_CELLS // len(first.names)) // min(count, 4) + 1
        heads, n_read = [], 0
        for chunk, table in islice(self._heads(request, size), count):
            heads.append(times.sample(chunk, np.arange(table.n_rows)[:size], first.names, table))
            if (n_read := n_read + table.n_rows) > SAMPLE_ROWS and len(heads) > 1:
                break
        return SampleTable(heads, first.names, first)

    @cached_property
    @progress.shown("Scanning")
    def index(self) -> ChunkIndex:
        """Computed by one pass over the files, and a sort if their rows are not in order."""
        request, size, cache = self._request, self.piece_rows, self.runner.new_cache(self)
        calls = [(file_parts, path, name, request, size) for name, path in self._paths.items()]
        parts = chain.from_iterable(self.runner.run(dict(enumerate(calls))))
        chunks = [TimedChunk(request, part, cache, layout=self.layout) for part in parts]
        chunks, builder = self._summarise(chunks)
        for at, name in enumerate(() if builder.self_contained else self.layout.columns):
            if request.expect is None and not builder.covering_steps[at]:
                raise ValueError(f"the column {name!r} has no values in any file")
        mixed, layout = builder.mixed_fields(), self.layout
        if valid := builder.readings():
            samples = [each.times for each in builder.summaries if each.times]
            layout = times.with_likeliest_reading(layout, valid, samples, self.head.table)
        if mixed or layout != self.layout:
            self._refuse_words_among_measurements(mixed, chunks)
            self.runner.clear_cache(cache)
            chunks = [replace(c, text_fields=frozenset(mixed), layout=layout) for c in chunks]
            chunks, builder = self._summarise(chunks)
        if layout.sort_by and (not valid or any(key.dtype == object for key in builder.ends())):
            raise ValueError(f"the times in {listing(layout.sort_by)} are not all written alike")
        are_small = len(chunks) > MANY_SMALL * max(1, builder.bounds[-1] / size)
        if builder.is_in_order() and (builder.self_contained or not are_small):
            return builder.index(chunks)
        return self._sorted(chunks, builder)

    def _summarise(self, chunks: list[TimedChunk]) -> tuple[list[TimedChunk], IndexBuilder]:
        """The chunks that have rows, and a builder that holds their summaries."""
        builder = IndexBuilder(self.layout.wide or self.head.table.fixed_layout is not None)
        kept, n_sampled = [], SAMPLE_ROWS // len(chunks) + 2
        calls = {at: (summarise_file_chunk, chunk, n_sampled) for at, chunk in enumerate(chunks)}
        for done, (chunk, summary) in enumerate(zip(chunks, self.runner.run(calls), strict=True)):
            message = f"Read {builder.bounds[-1]:,} steps, up to {chunk.part.title}"
            progress.report(message, done + 1, len(chunks))
            if summary is not None:
                builder.add(summary)
                kept.append(chunk)
        return kept, builder

    def _sorted(self, chunks: list[TimedChunk], unsorted: IndexBuilder) -> ChunkIndex:
        progress.report("Sorting the rows into sequences")
        sort = ExternalSort(
            chunks,
            np.array(unsorted.bounds),
            self.piece_rows,
            max(self.piece_rows, self._batch_rows),
            unsorted.is_grouped(),
            [key.dtype for key in unsorted.ends()],
            list(map(field_type, unsorted.covering_steps.values())),
        )
        builder, first = IndexBuilder(), self.head.table
        for summary in next(self.runner.run({0: (sort.run,)})):
            builder.add(summary)
        if not (self.layout.by or self.layout.step == ROW or unsorted.is_in_order()):
            # The earliest rows show sequences that follow one another, as a file's head cannot.
            call = (sort.earliest, min(SAMPLE_ROWS, self._batch_rows), first.names)
            earliest = next(self.runner.run({0: call}))
            times.with_times(self.layout, SampleTable(earliest, first.names, first))
        return builder.index([SortedChunk(sort, at) for at in range(len(builder.summaries))])

    def _refuse_words_among_measurements(
        self, mixed: dict[Field, list[Any]], chunks: list[TimedChunk]
    ) -> None:
        """Parse such a column again as numbers, which raises the error that names the cell."""
        for field, numbers in mixed.items():
            is_measured = len(numbers) > FEW_SYMBOLS or any(value % 1 for value in numbers)
            if isinstance(field, int) and is_measured and self._request.expect is None:
                names = self.layout.columns[field : field + 1]
                strict = replace(self._request, expect=dict.fromkeys(names, "numbers") or "numbers")
                for chunk in chunks:
                    replace(chunk, request=strict).parse(chunk.table())

    @progress.shown("Decoding")
    def decode(
        self, model: "Model", output: PathLike, method: str = "viterbi", *, unknown: str = "error"
    ) -> float | None:
        """Write the files' rows again, with the columns that `markovia decode` adds.

        Args:
            output: a CSV, Parquet or JSON Lines file; or a folder, to get a file for each input.
            method: "viterbi" adds the Viterbi path as "state", and returns its log probability.
                "posterior" adds the posterior-Viterbi path and each state's probability.
                "filter" adds each state's filtered probability, and "likeliest_state".
        """
        from markovia.out_of_core.messages import BoundaryMessages
        from markovia.out_of_core.scan.writing import write_decoded

        messages = BoundaryMessages(self.with_default_step(model.step), model, unknown)
        return write_decoded(messages, method, self.files, output)

    def __repr__(self) -> str:
        return f"Scan({len(self.files)} file(s), columns={self.layout.columns})"


@dataclass(frozen=True)
class ScanHead(TableData):
    """The first rows of a scan, standing in for all of it on the command line."""

    scan: Scan

    def locating(self) -> Any:
        return nullcontext()  # A scan's errors already name their file and line.
