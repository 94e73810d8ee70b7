"""Working arrays for kernels."""

import math
from ctypes import addressof, c_char
from functools import lru_cache
from threading import get_ident

import numpy as np

from markovia.core.types import Array, Floats
from markovia.engine.cpu.simd.operations import WIDTH

# glibc hands freed blocks back to the system, to be faulted in again, until it has once freed a
# large one. Untouched, this costs nothing, and it spares every block of work those faults.
np.empty(30 << 20, np.uint8)


SMALL = 4096
"""Below this many entries, aligning a new array takes longer than it saves."""


def empty(*shape: int, lead: bool = False, dtype: type = np.float64) -> Array:
    """An uninitialised array, on a cache line if large. With `lead`, zeros lie just before it."""
    size = math.prod(shape)
    if size >= SMALL:
        return _aligned(shape, dtype)
    if lead:
        return np.ndarray(shape, dtype, np.zeros(size + WIDTH), 8 * WIDTH)
    return np.empty(shape, dtype)


def workspace(*shape: int) -> Floats:
    """Room on a cache line for one call of a kernel. The thread's next call may get it again."""
    return _kept(shape, get_ident()) if math.prod(shape) < 16 * SMALL else _aligned(shape)


@lru_cache(maxsize=64)
def _kept(shape: tuple[int, ...], thread: int) -> Floats:
    return _aligned(shape)


def _aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    buffer = np.empty(math.prod(shape) + 2 * WIDTH)
    first = 2 * WIDTH - addressof(c_char.from_buffer(buffer.data)) // 8 % WIDTH
    buffer[:first] = 0
    return np.ndarray(shape, dtype, buffer, 8 * first)


def padded(table: Floats, least: int = 0) -> Floats:
    """A writable C-contiguous (rows, columns) table, with zeros added to fill its last vector."""
    rows, columns = table.shape
    if not columns % WIDTH and columns >= least and table.flags.writeable:
        return np.ascontiguousarray(table, dtype=np.float64)
    wider = np.zeros((rows, max(columns + -columns % WIDTH, least)))
    wider[:, :columns] = table
    return wider
