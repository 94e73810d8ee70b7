"""Working arrays for kernels."""

import math
import threading
import weakref
from collections.abc import Callable
from ctypes import addressof, c_char
from functools import cache, lru_cache
from typing import Any

import numpy as np

from markovia.core.types import Array, Floats
from markovia.engine.cpu.simd.operations import MAX_LANES, WIDTH

_SMALL = 4096
"""Below this many entries, aligning a new array takes longer than it saves."""
_LARGE = 16_384
"""From this many entries, glibc begins by giving each array pages of its own."""
MAX_POOL_BYTES, _MAX_BUFFERS = 64 << 20, 24
"""What one thread keeps for reuse."""


class _Buffer:
    """Memory that begins on a cache line, after `MAX_LANES` zeros, for one array at a time."""

    def __init__(self, size: int) -> None:
        entries = np.empty(size + MAX_LANES + WIDTH)
        entries[: MAX_LANES + WIDTH] = 0
        # Were this an array, views would take it for their base, not the array that is lent.
        self.memory: Any = (c_char * entries.nbytes).from_buffer(entries.data)
        self.size = size
        self.offset = 8 * (MAX_LANES + WIDTH) - addressof(self.memory) % (8 * WIDTH)
        self.borrower: Callable[[], Array | None] = lambda: None

    def lend(self, shape: tuple[int, ...], dtype: type = np.float64) -> Array:
        array: Array = np.ndarray(shape, dtype, self.memory, self.offset)
        self.borrower = weakref.ref(array)  # It lives as long as any view of it does.
        return array


class _Pool(threading.local):
    """A thread's buffers, the most recently used last.

    The C library hands a freed block back to the system, so without this every block of a long
    job would fault all its pages in again.
    """

    def __init__(self) -> None:
        self.buffers: list[_Buffer] = []

    def take(self, size: int) -> _Buffer:
        buffers = self.buffers
        for buffer in reversed(buffers):
            if size <= buffer.size <= 2 * size and buffer.borrower() is None:
                buffers.remove(buffer)
                buffers.append(buffer)
                return buffer
        if size >= _LARGE:
            _keep_temporaries()
        buffers.append(buffer := _Buffer(size + size // 16))  # Blocks differ a little in size.
        while len(buffers) > _MAX_BUFFERS or 8 * sum(b.size for b in buffers) > MAX_POOL_BYTES:
            del buffers[0]
        return buffer


_pool = _Pool()


@cache
def _keep_temporaries() -> None:
    """Free one large, untouched array, at the first long computation.

    The pool cannot reach the temporaries that NumPy makes in a density. glibc faults those in again
    for every block, at up to three times the cost, until the process has freed some large array.
    """
    np.empty(30 << 20, np.uint8)


def empty(*shape: int, zero_padded: bool = False, dtype: type = np.float64) -> Array:
    """An uninitialised array, on a cache line if large. If `zero_padded`, zeros precede it."""
    size = math.prod(shape)
    if size >= _SMALL:
        return _pool.take(size).lend(shape, dtype)
    if zero_padded:
        return np.ndarray(shape, dtype, np.zeros(size + MAX_LANES), 8 * MAX_LANES)
    return np.empty(shape, dtype)


def workspace(*shape: int) -> Floats:
    """Room on a cache line for one call of a kernel. The thread's next call may get it again."""
    if math.prod(shape) >= 16 * _SMALL:
        return empty(*shape)
    return _small_workspace(shape, threading.get_ident())


@lru_cache(maxsize=64)
def _small_workspace(shape: tuple[int, ...], thread: int) -> Floats:
    return _Buffer(math.prod(shape)).lend(shape)


def padded(table: Floats, least: int = 0) -> Floats:
    """A writable C-contiguous (rows, columns) table, with zeros added to fill its last vector."""
    rows, columns = table.shape
    if not columns % WIDTH and columns >= least and table.flags.writeable:
        return np.ascontiguousarray(table, dtype=np.float64)
    wider = np.zeros((rows, max(columns + -columns % WIDTH, least)))
    wider[:, :columns] = table
    return wider
