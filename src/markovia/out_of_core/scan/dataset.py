"""`scan`: data in files that need not fit in memory."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.types import Ints
from markovia.data.tables.columns import FEW_SYMBOLS
from markovia.data.tables.layout import Expected, Layout, Names
from markovia.io.streams import PathLike
from markovia.io.tables.reading import TableData
from markovia.out_of_core.chunks import Chunks, Outline
from markovia.out_of_core.scan.files import HEAD_LINES, ChunkReader, files_named
from markovia.out_of_core.scan.outline import Census
from markovia.out_of_core.scan.parsing import FileShard
from markovia.out_of_core.scan.sorting import SortedShard, Sorting

if TYPE_CHECKING:
    from markovia.inference.model import Model

PIECE_ROWS, PIECE_CELLS = 1 << 20, 1 << 22
CRUMBS = 64
"""So many chunks, if they are this many times smaller than a piece, are worth merging."""


def scan(
    pattern: PathLike | Iterable[PathLike],
    columns: Names = None,
    by: Names = None,
    sort_by: Names = None,
    *,
    wide: bool = False,
    covariates: Names = None,
    known_states: str | None = None,
    weights: str | None = None,
    date_order: str | None = None,
    expect: Any = None,
    piece_rows: int | None = None,
    **form: Any,
) -> "Scan":
    """The sequences in many files or one large one, to be read a piece at a time.

    They are what `read` would find in the files put end to end, and the arguments are the same.
    `fit`, `select`, `fit_chain`, `Model.log_likelihood` and `Model.log_likelihoods` take the result,
    and its `decode` writes states to files.

    Args:
        pattern: a file, a folder, a pattern such as "logs/**/*.parquet", or a list of these.
        piece_rows: about how many rows are in memory at a time; by default, up to a million.

    >>> import markovia as mk, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "monday.csv").write_text("site,count\\na,1\\nb,9\\n")
    ...     _ = pathlib.Path(folder, "tuesday.csv").write_text("site,count\\na,2\\n")
    ...     mk.scan(folder, "count", by="site").lengths.tolist()
    [2, 1]
    """
    layout = Layout(wide=wide).updated(columns=columns, by=by, sort_by=sort_by, weights=weights)
    layout = layout.updated(covariates=covariates, known_states=known_states, date_order=date_order)
    return Scan(pattern, layout, expect, piece_rows, **form)


@dataclass(frozen=True)
class Head(TableData):
    """The first rows of a scan, whose own complaints already name their file and line."""

    scan: "Scan"

    @contextmanager
    def locating(self) -> Iterator[None]:
        yield


class Scan(Chunks):
    """What `scan` returns. Only the head of the first file is read until the data is used."""

    def __init__(
        self,
        pattern: PathLike | Iterable[PathLike],
        layout: Layout,
        expect: Expected = None,
        piece_rows: int | None = None,
        **form: Any,
    ) -> None:
        self.files = files_named(pattern)
        self._paths = [str(Path(name).absolute()) for name in self.files]
        reader = ChunkReader(layout, expect, form)
        heads = (
            FileShard(reader, chunk, "")
            for path, name in zip(self._paths, self.files, strict=True)
            for chunk in reader.chunks(path, name, HEAD_LINES, most=1)
        )
        sources = (head.parsed(table) for head in heads if (table := head.table()).n_rows)
        if (head := next(sources, None)) is None:
            raise ValueError(f"{self.files[0]} has no rows of data")
        self.head = head
        """The first rows, from which the columns' parts were settled."""
        self.layout, self._reader = head.layout, replace(reader, layout=head.layout)
        cells = max(len(self.layout.named), head.data.values[:1].size)
        usual = max(min(PIECE_ROWS, PIECE_CELLS // cells), 1)
        self.piece_rows = usual if piece_rows is None else whole_number(piece_rows, "piece_rows", 1)

    chunks: list[FileShard]
    """Those with rows in them, known once the outline is."""
    chunk_starts: Ints | None
    """If the rows had to be sorted: the row at which each chunk begins, then their number."""

    @cached_property
    def outline(self) -> Outline:
        files = enumerate(zip(self._paths, self.files, strict=True))
        calls = {at: (self._reader.chunks, *names, self.piece_rows) for at, names in files}
        chunks = [chunk for found in self.runner.run(calls) for chunk in found]
        token = self.runner.token(self)
        census = self._census([FileShard(self._reader, chunk, token) for chunk in chunks])
        for at, name in enumerate(() if census.are_apart else self.layout.columns):
            if self._reader.expect is None and not census.witnesses[at]:
                raise ValueError(f"the column {name!r} has no values in any file")
        if mixed := census.mixed():
            self._refuse_strays(mixed)
            self.runner.clear(token)
            census = self._census([replace(each, texts=frozenset(mixed)) for each in self.chunks])
        count, self.chunk_starts = len(self.chunks), None
        are_crumbs = count > CRUMBS and CRUMBS * census.bounds[-1] < count * self.piece_rows
        if census.is_in_order() and (census.are_apart or not are_crumbs):
            return census.outline(self.chunks)
        progress.report("Sorting the rows into sequences")
        sorting = Sorting(self.chunks, self.piece_rows)
        ((summaries, self.chunk_starts),) = self.runner.run({0: (sorting.summaries,)})
        census = Census(self.layout, False)
        for summary in summaries:
            census.add(summary)
        return census.outline([SortedShard(sorting, at) for at in range(len(summaries))])

    def _census(self, shards: list[FileShard]) -> Census:
        census = Census(self.layout, self.layout.wide or self.head.table.fixed_layout is not None)
        self.chunks = []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* run backwards")  # The head has said so.
            found = self.runner.run({at: (shard.summary,) for at, shard in enumerate(shards)})
            for shard, summary in zip(shards, found, strict=True):
                progress.report(f"Read {census.bounds[-1]:,} steps, up to {shard.chunk.title}")
                if summary is not None:
                    census.add(summary)
                    self.chunks.append(shard)
        return census

    def _refuse_strays(self, mixed: dict[Any, list[Any]]) -> None:
        """A chunk of words among chunks of measurements is a fault, and its reader can name it."""
        for part, others in mixed.items():
            is_measured = len(others) > FEW_SYMBOLS or any(value % 1 for value in others)
            if isinstance(part, int) and is_measured and self._reader.expect is None:
                names = self.layout.columns[part : part + 1]
                strict = replace(self._reader, expect=dict.fromkeys(names, "numbers") or "numbers")
                for chunk in self.chunks:
                    replace(chunk, reader=strict).parsed(chunk.table())

    def place(self, step: int) -> str:
        at = int(np.searchsorted(self.outline.bounds, step, "right")) - 1
        shard: Any = self.outline.shards[at]
        return str(next(self.runner.run({at: (shard.place, int(step - self.outline.bounds[at]))})))

    def decode(
        self, model: "Model", output: PathLike, method: str = "viterbi", *, unknown: str = "error"
    ) -> float | None:
        """Write the files' rows again, with the hidden state of each. `scan` has an example.

        Args:
            output: a CSV, Parquet or JSON Lines file; or a folder, for a file for each of these.
            method: "viterbi" adds the best path as "state", and returns its log probability.
                "posterior" and "filter" add each state's probability, and the likeliest state.
        """
        from markovia.out_of_core.scan.writing import write_decoded

        return write_decoded(self, model, output, method, unknown)

    def __repr__(self) -> str:
        return f"Scan({len(self.files)} file(s), columns={self.layout.columns})"
