"""Views of data that copy nothing, and snapshots that share nothing."""

import copy
import zlib

import numpy as np

from markovia.data.sequences import Sequences


def snapshot(data: Sequences) -> Sequences:
    """The same data in arrays of its own, out of the reach of whoever supplied it."""
    own = copy.copy(data)
    vars(own).update({n: a.copy("K") for n, a in vars(data).items() if isinstance(a, np.ndarray)})
    own.covariates = {name: column.copy() for name, column in data.covariates.items()}
    return own


def checksum(data: Sequences) -> int:
    """Tells whether data too long for a `snapshot` has changed. Python objects are not covered."""
    total, rows = 0, 1 << 16
    for array in (data.values, data.known_states, data.weights, *data.covariates.values()):
        if array is not None and array.dtype != object:
            for start in range(0, len(array), rows):
                total = zlib.crc32(array[start : start + rows].tobytes(), total)
    return total
