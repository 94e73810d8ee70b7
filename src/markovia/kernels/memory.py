"""Working arrays for kernels."""

import math

import numpy as np

from markovia.core.types import Floats
from markovia.kernels.operations import WIDTH

# glibc hands freed blocks back to the system, to be faulted in again, until it has once freed a
# large one. Untouched, this costs nothing, and it spares every block of work those faults.
np.empty(30 << 20, np.uint8)


def empty(*shape: int, lead: bool = False) -> Floats:
    """An uninitialised array, on a cache line if large. With `lead`, zeros lie just before it."""
    size = math.prod(shape)
    if size < 4096 and not lead:
        return np.empty(shape)
    buffer = np.empty(size + 2 * WIDTH)
    first = WIDTH if size < 4096 else 2 * WIDTH - buffer.ctypes.data // 8 % WIDTH
    if lead:
        buffer[:first] = 0
    return buffer[first : first + size].reshape(shape)


def padded(table: Floats, least: int = 0) -> Floats:
    """A writable C-contiguous (rows, columns) table, with zeros added to fill its last vector."""
    rows, columns = table.shape
    if not columns % WIDTH and columns >= least and table.flags.writeable:
        return np.ascontiguousarray(table, dtype=np.float64)
    wider = np.zeros((rows, max(columns + -columns % WIDTH, least)))
    wider[:, :columns] = table
    return wider
