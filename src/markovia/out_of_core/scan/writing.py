"""A scan's rows written out again, a chunk at a time, with their states beside them."""

import os
import shutil
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from markovia.core import progress
from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Ints
from markovia.inference.model import Model
from markovia.io.atomic import check_writable, replacing, write_text
from markovia.io.streams import STANDARD, PathLike, suffix_of
from markovia.io.tables.database import connect, copy_to, file_literal
from markovia.io.tables.writing import output_format, typed_options
from markovia.out_of_core import queries
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.messages import BoundaryMessages
from markovia.out_of_core.scan.parsing import source_rows
from markovia.out_of_core.spill import Shelf

if TYPE_CHECKING:
    from markovia.out_of_core.scan.dataset import Scan

METHODS = ("viterbi", "posterior", "filter")
_TYPED = (".parquet", ".jsonl", ".ndjson", ".json")


def write_decoded(
    scan: "Scan", model: Model, output: PathLike, method: str, unknown: str
) -> float | None:
    """`Scan.decode`."""
    if method not in METHODS:
        raise UnknownNameError("method", method, METHODS)
    targets = _targets(scan.files, output)
    relay, totals = BoundaryMessages(scan, model, unknown), np.zeros(scan.n_sequences)
    found: Iterator[tuple[int, Array]] = (
        queries.best_states(relay, totals)
        if method == "viterbi"
        else queries.probabilities(relay, look_ahead=method == "posterior")
    )
    results = _Results(scan, found)
    chunks = enumerate(scan.chunks)
    for target, group in groupby(chunks, lambda pair: targets[pair[1].chunk.title]):
        suffix = ".parquet" if output_format(target) in _TYPED else output_format(target)
        with TemporaryDirectory() as folder:
            parts, heading = [], None
            for at, chunk in group:
                progress.report(f"Writing {target}: part {at + 1} of {len(scan.chunks)}")
                source = chunk.parsed(chunk.table())
                if (heading := heading or source.table.names) != source.table.names:
                    raise ValueError(
                        f"{chunk.chunk.title} has other columns than the files before it, so they "
                        "cannot share an output; name a folder"
                    )
                own = results.of_chunk(at, source.data.source_rows)
                columns = {"state": model.states.take(own)} if own.ndim == 1 else {
                    "likeliest_state": model.states.take(own.argmax(axis=1)), "p": own
                }  # fmt: skip
                parts.append(Path(folder, f"{at}{suffix}"))
                source.write(parts[-1], columns, model.states)
            (_join_typed if suffix == ".parquet" else _join_text)(parts, target)
    return float(totals.sum()) if method == "viterbi" else None


def _targets(files: list[str], output: PathLike) -> dict[str, PathLike]:
    """Where each file's rows go."""
    folder = Path(output).expanduser()
    targets: dict[str, PathLike] = dict.fromkeys(files, output)
    if output != STANDARD and (folder.is_dir() or str(output).endswith("/") or not folder.suffix):
        paths = [Path(name).absolute() for name in files]
        root = os.path.commonpath([path.parent for path in paths])
        for name, path in zip(files, paths, strict=True):
            keeps_name = suffix_of(path) in (".csv", ".tsv", *_TYPED)
            targets[name] = target = folder / f"{path.relative_to(root)}{'.csv' * (not keeps_name)}"
            target.parent.mkdir(parents=True, exist_ok=True)
    inputs = {Path(name).resolve(): name for name in files}
    for each in set(targets.values()):
        check_writable(each, inputs.get(Path(each).expanduser().resolve()))
        if output_format(each) == ".xlsx":
            raise ValueError(f"cannot write {each}: a workbook is too small; name a CSV file")
    return targets


class _Results:
    """Results by step, set aside on disk until their chunk is written."""

    def __init__(self, scan: "Scan", found: Iterator[tuple[int, Array]]) -> None:
        self.store, self.starts, self.n_pieces = Shelf(), scan.chunk_starts, scan.n_pieces
        for count, (piece, values) in enumerate(found):
            progress.report(f"Decoding: piece {count + 1} of {scan.n_pieces}")
            if self.starts is None:
                self.store[piece] = values
                continue
            (rows,) = scan.map(_origins, {piece: ()})
            order = rows.argsort()
            for chunk, (start, stop) in enumerate(pairwise(rows[order].searchsorted(self.starts))):
                if stop > start:
                    own = order[start:stop]
                    self.store[chunk, piece] = rows[own] - self.starts[chunk], values[own]

    def of_chunk(self, chunk: int, rows: Ints | None) -> Array:
        """In the order of the file's rows. `rows` are the chunk's own `source_rows`."""
        if self.starts is None:
            values: Array = self.store[chunk]
        else:
            keys = ((chunk, piece) for piece in range(self.n_pieces))
            parts = zip(*(self.store[key] for key in keys if key in self.store), strict=True)
            rows, values = map(np.concatenate, parts)
        return values if rows is None else values[rows.argsort()]


def _origins(shard: Chunk) -> Ints:
    return source_rows(shard.rows())


def _join_typed(parts: list[Path], target: PathLike) -> None:
    listed = ", ".join(map(file_literal, parts))
    query = f"from read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"
    with replacing(target) as draft:
        copy_to(draft, typed_options(target), connect(), query)


def _join_text(parts: list[Path], target: PathLike) -> None:
    with write_text(target) as stream:
        for at, part in enumerate(parts):
            with part.open(encoding="utf-8", newline="") as body:
                heading = body.readline()
                while heading.count('"') % 2:
                    heading += body.readline()
                stream.write("" if at else heading)
                shutil.copyfileobj(body, stream)
