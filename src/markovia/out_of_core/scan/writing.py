"""A scan's rows written out again, a chunk at a time, with their decoded states beside them."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Ints
from markovia.io.atomic import check_writable
from markovia.io.formats import JSON_SUFFIXES, TABLE_SUFFIXES, output_format
from markovia.io.streams import STANDARD, PathLike, suffix_of
from markovia.io.tables.writing import Rows, decoded_columns, write_chunks
from markovia.out_of_core import inference
from markovia.out_of_core.chunks import Chunks
from markovia.out_of_core.messages import BoundaryMessages
from markovia.out_of_core.scan.files import source_rows
from markovia.out_of_core.scan.sorting import SortedChunk
from markovia.out_of_core.spill import SpillCache

_RESULTS = {
    "viterbi": ("path",),
    "posterior": ("path", "probabilities"),
    "filter": ("probabilities",),
}
"""What each method computes for a chunk, as arguments of `decoded_columns`."""


def write_decoded(
    messages: BoundaryMessages, method: str, files: list[str], output: PathLike
) -> float | None:
    """`Scan.decode`, for the scan of these `files`."""
    if method not in _RESULTS:
        raise UnknownNameError("method", method, _RESULTS)
    targets, scan, states = _targets(files, output), messages.chunks, messages.model.states
    log_probabilities = np.zeros(scan.n_sequences)
    if method == "viterbi":
        results = _SpilledResults(scan, inference.viterbi(messages, log_probabilities))
    elif method == "posterior":
        results = _SpilledResults(scan, inference.posterior_viterbi(messages))
    else:
        results = _SpilledResults(scan, inference.probabilities(messages, smooth=False))
    chunks = results.file_chunks

    def rows(indices: list[int], target: PathLike) -> Iterator[Rows]:
        names = None
        for at in indices:
            progress.report(f"Writing {target}: chunk {at + 1} of {len(chunks)}", at, len(chunks))
            parsed = chunks[at].parse()
            if (names := names or parsed.table.names) != parsed.table.names:
                raise ValueError(
                    f"{chunks[at].part.title} has other columns than the files before it, so "
                    "they cannot share an output; name a folder"
                )
            arrays = results.in_file_order(at, parsed.data.source_rows)
            decoded = decoded_columns(states, **dict(zip(_RESULTS[method], arrays, strict=True)))
            yield Rows(parsed.columns(decoded), parsed.table)

    for target, indices in groupby(range(len(chunks)), lambda at: targets[chunks[at].part.title]):
        write_chunks(target, partial(rows, list(indices), target))
    return float(log_probabilities.sum()) if method == "viterbi" else None


def _targets(files: list[str], output: PathLike) -> dict[str, PathLike]:
    """Where each file's rows go."""
    folder = Path(output).expanduser()
    targets: dict[str, PathLike] = dict.fromkeys(files, output)
    if output != STANDARD and (folder.is_dir() or str(output).endswith("/") or not folder.suffix):
        paths = [Path(name).absolute() for name in files]
        root = os.path.commonpath([path.parent for path in paths])
        for name, path in zip(files, paths, strict=True):
            keeps_name = suffix_of(path) in (*TABLE_SUFFIXES, *JSON_SUFFIXES)
            targets[name] = target = folder / f"{path.relative_to(root)}{'.csv' * (not keeps_name)}"
            target.parent.mkdir(parents=True, exist_ok=True)
    inputs = {Path(name).resolve(): name for name in files}
    for written in set(targets.values()):
        check_writable(written, inputs.get(Path(written).expanduser().resolve()))
        output_format(written)
    return targets


class _SpilledResults:
    """Each chunk's arrays of results per step, kept on disk until their rows are written.

    If the scan was sorted, they are split among the chunks of the files that their rows came from.
    """

    def __init__(self, scan: Chunks, results: Iterator[tuple[Any, ...]]) -> None:
        first = scan.index.chunks[0]
        self._sort = sort = first.sort if isinstance(first, SortedChunk) else None
        self.file_chunks: Any = scan.index.chunks if sort is None else sort.chunks
        self._cache, self._n_chunks = SpillCache(), scan.n_chunks
        for count, (at, *arrays) in enumerate(results, 1):
            progress.report(f"Decoding: chunk {count} of {scan.n_chunks}", count, scan.n_chunks)
            if sort is None:
                self._cache[at] = arrays
                continue
            (rows,) = scan.map(lambda chunk: source_rows(chunk.load()), {at: ()})
            order = rows.argsort()
            for origin, ends in enumerate(pairwise(rows[order].searchsorted(sort.row_bounds))):
                if len(steps := order[slice(*ends)]):
                    self._cache[origin, at] = [values[steps] for values in (rows, *arrays)]

    def in_file_order(self, at: int, rows: Ints | None) -> list[Array]:
        """The results for one of `file_chunks`, whose own `source_rows` are `rows`."""
        if self._sort is None:
            arrays: list[Array] = self._cache[at]
        else:
            keys = ((at, bucket) for bucket in range(self._n_chunks))
            fragments = zip(*(self._cache[key] for key in keys if key in self._cache), strict=True)
            rows, *arrays = map(np.concatenate, fragments)
        order = slice(None) if rows is None else rows.argsort()
        return [values[order] for values in arrays]
