"""The order in time of the rows of each sequence."""

import numpy as np

from markovia.core.types import Array, Ints


def time_order(times: Array, offsets: Ints) -> Ints | None:
    """The rows in order of time within each sequence; None if they are so already.

    Rows with equal times keep their order.
    """
    falls = times[1:] < times[:-1]
    falls[offsets[1:-1] - 1] = False
    if not falls.any():
        return None
    return np.lexsort((times, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))))
