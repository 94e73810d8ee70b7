"""Rows that are out of order across chunks, sorted on disk into pieces that are in order.

Files that each hold one day of every sequence are the usual case. It is a sample sort: every
chunk is dealt out among the pieces, and then each piece is sorted by itself.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.joining import Columns, end_to_end
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.scan.outline import require_one_weight
from markovia.out_of_core.scan.parsing import (
    FileShard,
    Summary,
    ranks_of,
    require_alike,
    source_rows,
    summarised,
)
from markovia.out_of_core.spill import Shelf, shelf

SAMPLES_A_PIECE = 64
_sorting = threading.Lock()


class _Rows(NamedTuple):
    keys: list[Array]
    """The sequence's number, the times, and the row among all the files' rows."""
    columns: Columns


@dataclass(frozen=True)
class Sorting:
    """The sort of some chunks. Whichever process needs its pieces does it, once."""

    chunks: Sequence[FileShard]
    size: int

    @property
    def store(self) -> Shelf:
        store = shelf(self.chunks[0].token)
        with _sorting:
            if "sorted" not in store:
                store["sorted"] = self._sorted(store)
        return store

    def summaries(self) -> tuple[list[Summary], Ints]:
        """Of the pieces; and the row at which each chunk begins, then the number of rows."""
        found: tuple[list[Summary], Ints] = self.store["sorted"]
        return found

    def _sorted(self, store: Shelf) -> tuple[list[Summary], Ints]:
        scratch, numbers, weights = Shelf(), dict[Any, int](), dict[int, float]()
        layout, starts, samples = self.chunks[0].reader.layout, [0], []
        words: list[set[str]] = [set() for _ in layout.sort_by]
        stride = max(self.size // SAMPLES_A_PIECE, 1)
        for at, chunk in enumerate(self.chunks):
            data = chunk.rows()
            names = [None] if data.names is None else data.names.tolist()
            own = [numbers.setdefault(name, len(numbers)) for name in names]
            if data.weights is not None:
                for number, weight in zip(own, data.weights.tolist(), strict=True):
                    require_one_weight(weights.setdefault(number, weight), weight)
            rows = source_rows(data)
            times = chunk.times(chunk.table(), rows) if layout.sort_by else []
            for seen, column in zip(words, times, strict=True):
                seen.update(column.tolist() if column.dtype == object else ())
            scratch[at] = keys = [np.repeat(own, data.lengths), *times, rows + starts[-1]]
            samples.append([key[-starts[-1] % stride :: stride].copy() for key in keys])
            starts.append(starts[-1] + data.n_steps)
        for at, name in enumerate(layout.sort_by, 1):
            require_alike([sample[at] for sample in samples], name)
        pairs = zip(words, layout.sort_by, strict=True)
        ranks = [seen and ranks_of(sorted(seen), name, layout.date_order) for seen, name in pairs]
        sample = _ranked([end_to_end(key) for key in zip(*samples, strict=True)], ranks)
        chosen = np.lexsort(sample[::-1])[self.size // stride :: self.size // stride]
        # Rows with the same time must meet in one piece, where the repeat is noticed.
        deciding = len(sample) - bool(layout.sort_by)
        splitters = [key[chosen] for key in sample[:deciding]]
        for at, chunk in enumerate(self.chunks):
            keys, columns = _ranked(scratch[at], ranks), Columns.of(chunk.rows())
            for piece, rows in enumerate(_dealt(keys[:deciding], splitters)):
                if len(rows):
                    scratch[piece, at] = _Rows([key[rows] for key in keys], columns.taken(rows))
        labels = None if not layout.by else _array_of(list(numbers))
        shares = np.array(list(weights.values())) if weights else None
        summaries: list[Summary] = []
        for piece in range(len(chosen) + 1):
            if parts := [scratch[k] for at in range(len(starts)) if (k := (piece, at)) in scratch]:
                data = self._piece(parts, labels, shares, np.array(starts))
                store[len(summaries)] = data
                summaries.append(summarised(data, []))
        return summaries, np.array(starts)

    def _piece(
        self, parts: list[_Rows], names: Array | None, weights: Array | None, starts: Ints
    ) -> Sequences:
        keys = [end_to_end(key) for key in zip(*(part.keys for part in parts), strict=True)]
        order = np.lexsort(keys[::-1])
        *sorting, rows = (key[order] for key in keys)
        if len(sorting) > 1 and (ties := np.all([k[1:] == k[:-1] for k in sorting], axis=0)).any():
            first, second = (self.place(rows[ties.argmax() + at], starts) for at in (0, 1))
            hint = f"add a column to {option('sort_by')} that tells them apart"
            hint += f", or name each row's sequence with {option('by')}" * (names is None)
            raise ValueError(f"{second}: the time is repeated from {first}; {hint}")
        numbers, lengths = np.unique(sorting[0], return_counts=True)
        columns = Columns.joined([part.columns for part in parts]).taken(order)
        data = Sequences(*columns.arguments(lengths), columns=columns.names, source_rows=rows)
        data.names = None if names is None else names[numbers]
        data.weights = None if weights is None else weights[numbers]
        return data

    def place(self, row: int, starts: Ints) -> str:
        at = int(starts.searchsorted(row, "right")) - 1
        return self.chunks[at].place_of_row(row - starts[at])


@dataclass(frozen=True)
class SortedShard(Chunk):
    """One piece of a sort. Its `source_rows` count through all the files."""

    sorting: Sorting
    index: int

    def rows(self) -> Sequences:
        found: Sequences = self.sorting.store[self.index]
        return found

    def place(self, step: int) -> str:
        return self.sorting.place(source_rows(self.rows())[step], self.sorting.summaries()[1])


def _ranked(keys: list[Array], ranks: list[Any]) -> list[Array]:
    number, *times, rows = keys
    pairs = zip(times, ranks, strict=True)
    found = (np.array([rank[word] for word in key]) if rank else key for key, rank in pairs)
    return [number, *found, rows]


def _dealt(keys: list[Array], splitters: list[Array]) -> list[Ints]:
    """The rows that fall before the first splitter, between each two, and from the last on."""
    count = len(splitters[0])
    order = np.lexsort([np.concatenate(pair) for pair in zip(splitters, keys, strict=True)][::-1])
    cuts = [-1, *np.flatnonzero(order < count), len(order)]
    return [order[start + 1 : stop] - count for start, stop in pairwise(cuts)]


def _array_of(names: list[Any]) -> Array:
    is_whole = all(type(name) is int and abs(name) < 2**63 for name in names)
    return np.fromiter(names, np.int64 if is_whole else object, len(names))
