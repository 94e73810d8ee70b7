"""`scan`: data in files that need not fit in memory."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.data.tables.columns import FEW_SYMBOLS
from markovia.data.tables.layout import Expected, Layout, Names
from markovia.io.streams import PathLike
from markovia.io.tables.reading import TableData, request_for
from markovia.out_of_core.chunks import ChunkIndex, Chunks
from markovia.out_of_core.scan.files import HEAD_LINES, Field, FileChunk, file_parts, files_named
from markovia.out_of_core.scan.outline import OutlineBuilder, summarise_file_chunk
from markovia.out_of_core.scan.sorting import ExternalSort, SortedChunk

if TYPE_CHECKING:
    from markovia.inference.model import Model

MAX_CHUNK_ROWS, MAX_CHUNK_CELLS = 1 << 20, 1 << 22
MANY_SMALL = 64
"""More chunks than this, if they are this many times too small, are merged by sorting."""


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


class Scan(Chunks):
    """What `scan` returns. Only the head of the first file is read until the data is used."""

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
        first_chunks = (
            FileChunk(request, part, "")
            for name, path in self._paths.items()
            for part in file_parts(path, name, request, HEAD_LINES, limit=1)
        )
        chunk = next((chunk for chunk in first_chunks if (table := chunk.table()).n_rows), None)
        if chunk is None:
            raise ValueError(f"{self.files[0]} has no rows of data")
        self.head = head = chunk.parse(table)
        """The first rows, from which the role of each column was settled."""
        self.layout, self._request = head.layout, replace(request, layout=head.layout)
        width = max(len(self.layout.named), head.data.values[:1].size)
        if piece_rows is None:
            piece_rows = max(min(MAX_CHUNK_ROWS, MAX_CHUNK_CELLS // width), 1)
        self.piece_rows = whole_number(piece_rows, "piece_rows", 1)

    @cached_property
    def outline(self) -> ChunkIndex:
        """Computed by one pass over the files, and a sort if their rows are not in order."""
        request, size, cache = self._request, self.piece_rows, self.runner.new_cache(self)
        calls = [(file_parts, path, name, request, size) for name, path in self._paths.items()]
        by_file = self.runner.run(dict(enumerate(calls)))
        chunks = [FileChunk(request, part, cache) for parts in by_file for part in parts]
        chunks, builder = self._summarise(chunks)
        for at, name in enumerate(() if builder.self_contained else self.layout.columns):
            if request.expect is None and not builder.covering_steps[at]:
                raise ValueError(f"the column {name!r} has no values in any file")
        if mixed := builder.mixed_fields():
            self._refuse_words_among_measurements(mixed, chunks)
            self.runner.clear_cache(cache)
            chunks = [replace(chunk, text_fields=frozenset(mixed)) for chunk in chunks]
            chunks, builder = self._summarise(chunks)
        are_small = len(chunks) > MANY_SMALL * max(1, builder.bounds[-1] / size)
        if builder.is_in_order() and (builder.self_contained or not are_small):
            return builder.outline(chunks)
        progress.report("Sorting the rows into sequences")
        sort = ExternalSort(chunks, np.array(builder.bounds), size)
        (summaries,) = self.runner.run({0: (sort.summaries,)})
        builder = OutlineBuilder(self.layout)
        for summary in summaries:
            builder.add(summary)
        return builder.outline([SortedChunk(sort, at) for at in range(len(summaries))])

    def _summarise(self, chunks: list[FileChunk]) -> tuple[list[FileChunk], OutlineBuilder]:
        """The chunks that have rows, and a builder that holds their summaries."""
        self_contained = self.layout.wide or self.head.table.fixed_layout is not None
        kept, builder = [], OutlineBuilder(self.layout, self_contained)
        summaries = self.runner.run({at: (summarise_file_chunk, c) for at, c in enumerate(chunks)})
        for chunk, summary in zip(chunks, summaries, strict=True):
            progress.report(f"Read {builder.bounds[-1]:,} steps, up to {chunk.part.title}")
            if summary is not None:
                builder.add(summary)
                kept.append(chunk)
        return kept, builder

    def _refuse_words_among_measurements(
        self, mixed: dict[Field, list[Any]], chunks: list[FileChunk]
    ) -> None:
        """Parse such a column again as numbers, which raises the error that names the cell."""
        for field, numbers in mixed.items():
            is_measured = len(numbers) > FEW_SYMBOLS or any(value % 1 for value in numbers)
            if isinstance(field, int) and is_measured and self._request.expect is None:
                names = self.layout.columns[field : field + 1]
                strict = replace(self._request, expect=dict.fromkeys(names, "numbers") or "numbers")
                for chunk in chunks:
                    replace(chunk, request=strict).parse(chunk.table())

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

        return write_decoded(BoundaryMessages(self, model, unknown), method, self.files, output)

    def __repr__(self) -> str:
        return f"Scan({len(self.files)} file(s), columns={self.layout.columns})"


@dataclass(frozen=True)
class ScanHead(TableData):
    """The first rows of a scan, standing in for all of it on the command line."""

    scan: Scan

    def locating(self) -> Any:
        return nullcontext()  # A scan's errors already name their file and line.
