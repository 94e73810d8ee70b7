"""An external sort, for rows that are out of order across chunks.

Files that each hold one day of every sequence are the usual case. It is a sample sort (Frazer and
McKellar, 1970): splitters are chosen from a sample of the keys, every chunk is partitioned among
the buckets between them, and each bucket is then sorted in memory, to become a new chunk.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.copies import concatenate, end_to_end
from markovia.data.sequences import take_steps
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.scan import outline
from markovia.out_of_core.scan.files import FileChunk, source_rows

SAMPLES_PER_BUCKET = 64
_lock = threading.Lock()

_Keys = list[Array]
"""Of each row: its sequence's number, its times, and its position among all the files' rows."""


@dataclass(frozen=True)
class ExternalSort:
    """The sort of some chunks into buckets of about `size` rows.

    Whichever process needs the buckets does the sort, once.
    """

    chunks: Sequence[FileChunk]
    row_bounds: Ints
    """(chunks + 1,) the row at which each of `chunks` begins, then the number of rows."""
    size: int

    def summaries(self) -> list[outline.ChunkSummary]:
        """The summary of each bucket."""
        cache = spill.cache(self.chunks[0].cache)
        with _lock:
            return cache.get_or_make("summaries", lambda: self._sort(cache))

    def place(self, row: int) -> str:
        """The file and line of a position among all the files' rows."""
        at = int(self.row_bounds.searchsorted(row, "right")) - 1
        chunk = self.chunks[at]
        return f"{chunk.part.title}, {chunk.table().place(row - self.row_bounds[at])}"

    def _sort(self, cache: spill.SpillCache) -> list[outline.ChunkSummary]:
        layout, scratch = self.chunks[0].request.layout, spill.SpillCache()
        number_of, weight_of, samples = dict[Any, int](), dict[int, float](), list[_Keys]()
        written_times: list[set[str]] = [set() for _ in layout.sort_by]
        stride = max(self.size // SAMPLES_PER_BUCKET, 1)

        # Compute the keys, and sample them.
        for at, chunk in enumerate(self.chunks):
            data, first_row = chunk.load(), self.row_bounds[at]
            names = [None] if data.names is None else data.names.tolist()
            numbers = [number_of.setdefault(name, len(number_of)) for name in names]
            if data.weights is not None:
                for number, weight in zip(numbers, data.weights.tolist(), strict=True):
                    outline.require_one_weight(weight_of.setdefault(number, weight), weight)
            rows = source_rows(data)
            times = outline.times_at(chunk.table(), layout, rows) if layout.sort_by else []
            for words, column in zip(written_times, times, strict=True):
                words.update(column.tolist() if column.dtype == object else ())
            scratch[at] = keys = [np.repeat(numbers, data.lengths), *times, rows + first_row]
            samples.append([key[-first_row % stride :: stride].copy() for key in keys])

        # Choose the splitters. Rows with the same time must meet, for the repeat to be noticed.
        ranks = []
        for at, (name, words) in enumerate(zip(layout.sort_by, written_times, strict=True), 1):
            outline.require_comparable([sample[at] for sample in samples], name)
            ranks.append(words and outline.rank_times(sorted(words), name, layout.date_order))
        sample = _ranked(_joined(samples), ranks)
        chosen = np.lexsort(sample[::-1])[self.size // stride :: self.size // stride]
        splitters = [key[chosen] for key in (sample[:-1] if layout.sort_by else sample)]

        # Partition each chunk, and then sort each bucket.
        for at, chunk in enumerate(self.chunks):
            keys, data = _ranked(scratch[at], ranks), chunk.load()
            for bucket, steps in enumerate(_partition(keys[: len(splitters)], splitters)):
                if len(steps):
                    scratch[bucket, at] = [key[steps] for key in keys], take_steps(data, steps)
        all_names = _name_array(list(number_of)) if layout.by else None
        all_weights = np.array(list(weight_of.values())) if weight_of else None
        summaries: list[outline.ChunkSummary] = []
        for bucket in range(len(chosen) + 1):
            stored = ((bucket, at) for at in range(len(self.chunks)))
            if fragments := [scratch[key] for key in stored if key in scratch]:
                cache[len(summaries)] = data = self._sort_bucket(fragments, all_names, all_weights)
                summaries.append(outline.summarise(data, []))
        return summaries

    def _sort_bucket(
        self, fragments: list[tuple[_Keys, Sequences]], names: Array | None, weights: Array | None
    ) -> Sequences:
        keys = _joined([keys for keys, _ in fragments])
        order = np.lexsort(keys[::-1])
        *keys, rows = (key[order] for key in keys)
        if len(keys) > 1 and (ties := np.all([key[1:] == key[:-1] for key in keys], axis=0)).any():
            first, second = (self.place(rows[ties.argmax() + at]) for at in (0, 1))
            hint = f"add a column to {option('sort_by')} that tells them apart"
            hint += f", or name each row's sequence with {option('by')}" * (names is None)
            raise ValueError(f"{second}: the time is repeated from {first}; {hint}")
        numbers, starts = np.unique(keys[0], return_index=True)
        return take_steps(concatenate([data for _, data in fragments]), order).replace(
            offsets=np.append(starts, len(rows)),
            source_rows=rows,
            names=None if names is None else names[numbers],
            weights=None if weights is None else weights[numbers],
        )


@dataclass(frozen=True)
class SortedChunk(Chunk):
    """One bucket of a sort. Its `source_rows` count through all the files."""

    sort: ExternalSort
    index: int

    def load(self) -> Sequences:
        cache = spill.cache(self.sort.chunks[0].cache)
        if "summaries" not in cache:
            self.sort.summaries()
        return cast(Sequences, cache[self.index])

    def place(self, step: int) -> str:
        return self.sort.place(source_rows(self.load())[step])


def _joined(keys: list[_Keys]) -> _Keys:
    return [end_to_end(key) for key in zip(*keys, strict=True)]


def _ranked(keys: _Keys, ranks: list[Any]) -> _Keys:
    """With written times replaced by their ranks."""
    numbers, *times, rows = keys
    pairs = zip(times, ranks, strict=True)
    ranked = (np.array([rank[word] for word in key]) if rank else key for key, rank in pairs)
    return [numbers, *ranked, rows]


def _partition(keys: _Keys, splitters: _Keys) -> list[Ints]:
    """The steps that fall before the first splitter, between each two, and from the last on."""
    count = len(splitters[0])
    order = np.lexsort([np.concatenate(pair) for pair in zip(splitters, keys, strict=True)][::-1])
    cuts = [-1, *np.flatnonzero(order < count), len(order)]
    return [order[start + 1 : stop] - count for start, stop in pairwise(cuts)]


def _name_array(names: list[Any]) -> Array:
    are_integers = all(type(name) is int and abs(name) < 2**63 for name in names)
    return np.fromiter(names, np.int64 if are_integers else object, len(names))
