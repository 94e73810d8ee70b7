"""Elimination without subtraction, a block at a time so that matrix products do the work."""

import numpy as np

from markovia.core.jit import kernel, lean_kernel
from markovia.core.types import Bools, Floats, Ints

BLOCK = 96


@kernel
def restricted(weights: Floats, states: Ints, exiting: Bools, leaks: Floats) -> Floats:
    """(states, states + 1) the moves among `states`, then the exit: moves into `exiting`."""
    size = len(states)
    table = np.empty((size, size + 1))
    exits = np.nonzero(exiting)[0]
    for row in range(size):
        moves, total = weights[states[row]], leaks[states[row]]
        for column in range(size):
            table[row, column] = 0 if exiting[states[column]] else moves[states[column]]
        for other in exits:
            total += moves[other] if other != states[row] else 0
        table[row, row], table[row, size] = 0, total
    return table


@lean_kernel
def invert(block: Floats) -> float:
    """Turn (size, size + 1) moves and exits into the inverse of their system, by Gauss-Jordan.

    Returns the sum of the inverse's entries.
    """
    size = len(block)
    for state in range(size):
        pivot_row, pivot = block[state], 0.0
        for column in range(state + 1, size + 1):
            pivot += pivot_row[column]
        pivot_row[state], scale = 1, 1 / pivot
        for column in range(size + 1):
            pivot_row[column] *= scale
        for other in range(size):
            row, weight = block[other], block[other, state]
            if other != state and weight:
                row[state] = 0
                for column in range(size + 1):
                    row[column] += weight * pivot_row[column]
    total = 0.0
    for row in block:
        for column in range(size):
            total += row[column]
    return total


class DenseFactors:
    """The factors of a (size, size + 1) table of moves and exits, which they overwrite.

    A diagonal block holds its own inverse. To its left are its moves into earlier blocks, and to
    its right the chances of where it is left for. `stays` is the mean time to exit, summed over
    the states.
    """

    def __init__(self, table: Floats) -> None:
        size = len(table)
        self.table = table[:, :size]
        self.blocks: list[tuple[int, int]] = []
        if size <= BLOCK:
            self.stays = invert(table)
            return
        self.blocks = [(begin, min(begin + BLOCK, size)) for begin in range(0, size, BLOCK)]
        for begin, end in self.blocks:
            own = slice(begin, end)
            if begin:
                table[own, begin:] += table[own, :begin] @ table[:begin, begin:]
                table[end:, own] += table[end:, :begin] @ table[:begin, own]
            block = np.column_stack((table[own, own], table[own, end:].sum(axis=1)))
            invert(block)
            table[own, own] = block[:, :-1]
            table[own, end:] = block[:, :-1] @ table[own, end:]
        self.stays = self.solve(np.ones(size)).sum()

    def solve(self, sources: Floats, left: bool = False) -> Floats:
        """The solution for (size,) or (size, columns) right-hand sides."""
        table = self.table.T if left else self.table
        if not self.blocks:
            return table @ sources
        values = sources.copy()
        for begin, end in self.blocks:
            total = values[begin:end] + table[begin:end, :begin] @ values[:begin]
            values[begin:end] = total if left else table[begin:end, begin:end] @ total
        for begin, end in reversed(self.blocks):
            total = values[begin:end] + table[begin:end, end:] @ values[end:]
            values[begin:end] = table[begin:end, begin:end] @ total if left else total
        return values
