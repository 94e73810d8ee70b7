"""Sparse hash tables of integers, in which taggers and segmenters keep counts and log weights.

A *key* is a 64-bit hash of something observed: a word, a suffix, a pair of neighbours. Its row
holds values for a few *labels*. Saved models hold keys, so `mix` and the way that each key is
computed can never change.
"""

from base64 import b64decode, b64encode
from typing import Any, Self, TypeAlias

import numpy as np
from numba.extending import register_jitable

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Array, Bools, Ints
from markovia.core.value import Value
from markovia.engine.cpu.simd.operations import get

SCALE = 32
"""Log weights are stored as whole multiples of 1/32, which keeps files small and sums exact."""

Packed: TypeAlias = tuple[Array, Array]
"""A table for kernels: buckets of (key, extent) with linear probing, and entries of (label, value).
A row's *extent* is `start << 32 | stop` among the entries."""

_Column: TypeAlias = Array | list[int] | str
_SAVED = {"keys": "<i8", "sizes": "<u2", "labels": "<u2", "values": "<i4"}


@register_jitable  # type: ignore[untyped-decorator]
def mix(first: Any, second: Any) -> Any:
    """The hash of an ordered pair. It takes arrays too, and integers only inside kernels."""
    product = ((first * 0x2545F4914F6CDD1D) ^ second ^ 0x1B873593CC9E2D51) * 0x5851F42D4C957F2D
    return product ^ ((product >> 32) & 0xFFFFFFFF)


class WeightTable(Value):
    """Rows by key: row i has `sizes[i]` of the `labels` and `values`.

    The four arrays are saved as base 64, which loads several times faster than digits do.
    """

    keys: Array
    sizes: Array
    labels: Array
    values: Array
    packed: Packed

    def __init__(self, keys: _Column, sizes: _Column, labels: _Column, values: _Column) -> None:
        keys, sizes, labels, values = map(_decoded, (keys, sizes, labels, values), _SAVED.values())
        rows_match = keys.shape == sizes.shape == (keys.size,) and sizes.all()
        if not (rows_match and labels.shape == values.shape == (sizes.sum(),)):
            raise ValueError("the keys, sizes, labels and values of a weight table do not match")
        buckets = np.zeros((2 << len(keys).bit_length(), 2), np.int64)
        _fill_buckets(buckets, keys.astype(np.int64), sizes.astype(np.int64))
        entries = np.stack([labels, values], axis=1, dtype=np.int32)
        self._set(keys=keys, sizes=sizes, labels=labels, values=values, packed=(buckets, entries))

    def arguments(self) -> dict[str, Any]:
        return {name: b64encode(getattr(self, name).tobytes()).decode() for name in _SAVED}

    @classmethod
    def from_sums(cls, *entries: tuple[Ints, Any, Any]) -> Self:
        """Sum (keys, labels, values) by key and label, round, and drop zeros. Rows are sorted."""
        columns = zip(*(np.broadcast_arrays(*entry) for entry in entries), strict=True)
        keys, labels, values = map(np.concatenate, columns)
        distinct, rows = np.unique(keys, return_inverse=True)
        width = labels.max(initial=0) + 1
        pairs, pair_of = np.unique(rows * width + labels, return_inverse=True)
        sums = np.rint(np.bincount(pair_of, values))
        rows, labels = np.divmod(pairs[sums != 0], width)
        rows, sizes = np.unique(rows, return_counts=True)
        return cls(distinct[rows], sizes, labels, sums[sums != 0].astype(np.int64))

    def require_labels_below(self, limit: int) -> Self:
        """Kernels index by label with no bounds check, so a damaged file must be refused here."""
        if self.labels.max(initial=0) >= limit:
            raise ValueError(f"a weight table has label {self.labels.max()}; {limit} labels fit")
        return self

    def contains(self, keys: Ints) -> Bools:
        """Which of the keys have a row."""
        is_present = np.empty(len(keys), bool)
        _find_all(self.packed, keys.copy(), is_present)
        return is_present

    def __repr__(self) -> str:
        return f"<WeightTable of {len(self.values):,} values>"


def _decoded(data: _Column, kind: str) -> Array:
    return np.frombuffer(b64decode(data), kind) if isinstance(data, str) else np.array(data, kind)


@inlined
def _bucket(buckets: Array, key: int) -> int:
    """Where the key is, or else the empty bucket where it belongs."""
    mask = len(buckets) - 1
    at = key & mask
    while (get(buckets, at, 0) != key) & (get(buckets, at, 1) != 0):
        at = (at + 1) & mask
    return at


@lean_kernel
def _fill_buckets(buckets: Array, keys: Ints, sizes: Ints) -> None:
    start = 0
    for row in range(len(keys)):
        at = _bucket(buckets, keys[row])
        buckets[at, 0] = keys[row]
        buckets[at, 1] = start << 32 | (start + sizes[row])
        start += sizes[row]


@inlined
def find(table: Packed, key: int) -> int:
    """The extent of a key's row, or 0 where it has none."""
    return np.int64(get(table[0], _bucket(table[0], key), 1))  # type: ignore[return-value]


@lean_kernel
def _find_all(table: Packed, keys: Ints, is_present: Bools) -> None:
    for at in range(len(keys)):
        is_present[at] = find(table, keys[at]) != 0


@inlined
def add_row(table: Packed, extent: int, sums: Array) -> int:
    """Add each value of a row to `sums[label]`, and return their sum."""
    entries, total = table[1], 0
    for at in range(extent >> 32, extent & 0xFFFFFFFF):
        sums[np.uint64(get(entries, at, 0))] += get(entries, at, 1)
        total += get(entries, at, 1)
    return total


@inlined
def value_in(table: Packed, extent: int, label: Any) -> int:
    """The value of one label in a sorted row, by binary search; 0 where it has none."""
    entries, at = table[1], extent >> 32
    size = (extent & 0xFFFFFFFF) - at
    while size > 1:
        half = size >> 1
        at += half * (get(entries, at + half, 0) <= label)
        size -= half
    return get(entries, at, 1) * (get(entries, at, 0) == label) if extent else 0
