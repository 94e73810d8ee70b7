"""The E step of a stack of models. On short data, only many models can fill the lanes."""

import numpy as np

from markovia.engine import uncompiled
from markovia.engine.cpu.kernels.stack import INVALID, count_in_lanes
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.semirings import Extended
from markovia.engine.graph import INVALID_WEIGHT
from markovia.engine.trellis import StackedCounts, StackedTrellis
from markovia.engine.uncompiled import dispatch

_EXTENDED = vector_type(Extended, WIDTH)


@dispatch(uncompiled.stacked_counts)
def stacked_counts(stack: StackedTrellis) -> StackedCounts:
    """Each model's E step. Its counts mean nothing if its log-likelihood is minus infinity.

    As in `blocks.on_block`, what could underflow as ordinary floats is done again in `Extended`.
    """
    n_models, _, states = stack.log_chains.shape
    counts = StackedCounts(
        np.zeros(n_models), np.zeros(stack.log_chains.shape), empty(*stack.log_emissions.shape)
    )
    counts.responsibilities.fill(0)
    fields = (*stack[:-1], *counts)
    room = empty(WIDTH * ((stack.longest + 2) * (6 * states + 6) + 5 * (states + 4) ** 2))
    places = empty(WIDTH * (stack.longest + 1), dtype=np.int64)
    for group in range(-(-n_models // WIDTH)):
        done = count_in_lanes(VECTOR, 1, fields, group, 0, room, places)
        if INVALID < done < stack.n_sequences:
            done = count_in_lanes(_EXTENDED, 2, fields, group, done, room, places)
        if done == INVALID:
            raise ValueError(INVALID_WEIGHT)
    return counts
