"""Guards against a caller who changes their arrays after a fit: a copy, or a checksum."""

import zlib

from markovia.data.sequences import Sequences


def snapshot(data: Sequences) -> Sequences:
    """The same data, in arrays that the caller does not hold."""
    names = "values", "known_states", "weights", "names", "source_rows"
    arrays = {n: array.copy("K") for n in names if (array := getattr(data, n)) is not None}
    covariates = {name: column.copy() for name, column in data.covariates.items()}
    return data.replace(**arrays, covariates=covariates, levels=data.levels)


def checksum(data: Sequences) -> int:
    """Tells whether data too long for a `snapshot` has changed. Python objects are not covered."""
    total, rows = 0, 1 << 16
    for array in (data.values, data.known_states, data.weights, *data.covariates.values()):
        if array is not None and array.dtype != object:
            for start in range(0, len(array), rows):
                total = zlib.crc32(array[start : start + rows].tobytes(), total)
    return total
