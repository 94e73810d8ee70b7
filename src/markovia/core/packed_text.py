"""Strings laid end to end in one buffer, and a compiled hash table that looks them up.

No Python string is made for a step, and a look-up is several times faster than a dictionary's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Array, Ints

_SIZE, _HEAD, _START, _POSITION, _N_COLUMNS = range(5)
"""Columns of a slot: a string's length (-1 if it has none), first octet and first byte."""
_NO_BOUNDS = np.empty(0, np.int64)
_NO_BOUNDS.setflags(write=False)


class PackedText(NamedTuple):
    """String i is the bytes from `bounds[i]` up to `bounds[i + 1] - gap`."""

    octets: Array
    """The eight bytes that begin at each byte, as one integer."""
    bounds: Ints
    """Empty if every string takes `width` bytes."""
    gap: int = 0
    width: int = 0

    @classmethod
    def of(cls, buffer: Any, bounds: Ints = _NO_BOUNDS, gap: int = 0, width: int = 0) -> Self:
        if (view := memoryview(buffer).cast("B")).nbytes < 16:
            view = memoryview(bytes(view).ljust(16))
        # Read-only arrays all have one type, so the kernels are compiled once.
        octets = np.ndarray(len(view) - 7, np.int64, view.toreadonly(), 0, (1,))
        bounds.setflags(write=False)
        return cls(octets, bounds, gap, width)

    @classmethod
    def from_fixed_width(cls, strings: Array) -> Self:
        """NumPy's strings, in its own encoding."""
        return cls.of(np.ascontiguousarray(strings).view(np.uint8), width=strings.itemsize)

    @classmethod
    def from_items(cls, items: Sequence[Any]) -> Self | None:
        """In UTF-8. None unless all are strings, with no null character."""
        try:
            joined = "\0".join(items).encode("utf-8", "surrogatepass")
        except TypeError:
            return None
        bounds = np.empty(len(items) + 1, np.int64)
        is_whole = _find_bounds(np.frombuffer(joined, np.uint8), bounds)
        return cls.of(joined, bounds, gap=1) if is_whole else None


class TextIndex:
    """The positions of some distinct strings, for text in UTF-8 or of one NumPy `dtype`."""

    def __init__(self, positions: dict[str, int], dtype: Any = None) -> None:
        if dtype is None:
            encoded = [string.encode("utf-8", "surrogatepass") for string in positions]
            text = PackedText.of(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))
        else:  # NumPy cuts a long string short, and drops the null characters at its end.
            stored = np.array(list(positions), dtype).tolist()
            pairs = zip(positions.items(), stored, strict=True)
            positions = dict(item for item, string in pairs if item[0] == string)
            text = PackedText.from_fixed_width(np.array(list(positions), dtype))
        # A collision is a mispredicted branch, so a small table is kept nearly empty.
        slots = np.full((max(2 << len(positions).bit_length(), 512), _N_COLUMNS), -1)
        self._table = text.octets, slots
        _probe(tuple(text), self._table, True, 0, np.array(list(positions.values()), np.int64))

    def find(self, text: PackedText, count: int, unknown: int) -> Ints:
        """The position of each of the `count` strings, or `unknown`."""
        found = np.empty(count, np.int64)
        _probe(tuple(text), self._table, False, unknown, found)
        return found


@lean_kernel
def _find_bounds(joined: Array, bounds: Ints) -> bool:
    """Write where each string begins. False if the null bytes are more than the separators."""
    count = 1
    for at in range(len(joined)):
        count += joined[at] == 0
    if count != len(bounds) - 1:
        return False
    bounds[0], count = 0, 1
    for at in range(len(joined)):
        bounds[np.uint64(count)] = at + 1
        count += joined[at] == 0
    bounds[count] = len(joined) + 1
    return True


@inlined
def _extent(text: Any, index: int) -> tuple[int, int]:
    """Where a string begins, and its length in bytes."""
    _, bounds, gap, width = text
    if width:
        return index * width, width
    start = bounds[np.uint64(index)]
    return start, bounds[np.uint64(index + 1)] - start - gap


@inlined
def _octet(octets: Array, at: int, size: int) -> Any:
    """The `size` bytes at `at`, or eight if it is more. Nothing is read past the buffer's end."""
    start = at if at < len(octets) else len(octets) - 1
    mask = -1 if size >= 8 else (1 << 8 * size) - 1
    return octets[np.uint64(start)] >> (8 * (at - start) & 63) & mask


@lean_kernel
def _probe(
    text: Any, table: tuple[Array, Ints], inserts: bool, unknown: int, positions: Ints
) -> None:
    """Write each string's position, or insert it with that. A match is compared byte for byte."""
    octets, (known, slots) = text[0], table
    last_slot = np.uint64(len(slots) - 1)
    for index in range(len(positions)):
        start, size = _extent(text, index)
        head = key = _octet(octets, start, size)
        at = 8
        while at < size:
            key, at = _stirred(key) ^ _octet(octets, start + at, size - at), at + 8
        slot, position = np.uint64(_stirred(_stirred(key))) & last_slot, unknown
        while slots[slot, _SIZE] >= 0:
            is_same, at = (slots[slot, _SIZE] == size) & (slots[slot, _HEAD] == head), 8
            while at < size and is_same:
                theirs = _octet(known, slots[slot, _START] + at, size - at)
                is_same, at = theirs == _octet(octets, start + at, size - at), at + 8
            if is_same:
                position = slots[slot, _POSITION]
                break
            slot = slot + np.uint64(1) & last_slot
        if inserts:
            slots[slot, _SIZE], slots[slot, _HEAD] = size, head
            slots[slot, _START], slots[slot, _POSITION] = start, positions[index]
        else:
            positions[index] = position


@inlined
def _stirred(key: int) -> int:
    product = key * 0x5851F42D4C957F2D
    return product ^ product >> 32 & 0xFFFFFFFF
