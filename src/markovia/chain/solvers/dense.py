"""Dense GTH elimination, a block at a time so that matrix products do the work."""

import numpy as np

from markovia.core.jit import kernel, lean_kernel
from markovia.core.types import Bools, Floats, Ints

BLOCK = 96


@kernel
def subsystem(weights: Floats, states: Ints, exiting: Bools, killing: Floats) -> Floats:
    """(states, states + 1) W among `states`, then a column of exits."""
    size = len(states)
    table = np.empty((size, size + 1))
    exits = np.nonzero(exiting)[0]
    for row in range(size):
        outgoing, total = weights[states[row]], killing[states[row]]
        for column in range(size):
            table[row, column] = 0 if exiting[states[column]] else outgoing[states[column]]
        for other in exits:
            total += outgoing[other] if other != states[row] else 0
        table[row, row], table[row, size] = 0, total
    return table


@lean_kernel
def invert(block: Floats) -> float:
    """Overwrite (size, size + 1) W and exits with (D - W)⁻¹ by Gauss-Jordan; return its sum."""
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
    """The block LU factors of a (size, size + 1) table of W and exits, which they overwrite.

    A diagonal block holds its own inverse. To its left are its transitions into earlier blocks,
    and to its right its exit probabilities to later states. `total_exit_time` is the mean time to
    exit, summed over the states.
    """

    def __init__(self, table: Floats) -> None:
        size = len(table)
        self.table = table[:, :size]
        self.blocks: list[tuple[int, int]] = []
        if size <= BLOCK:
            self.total_exit_time = invert(table)
            return
        self.blocks = [(begin, min(begin + BLOCK, size)) for begin in range(0, size, BLOCK)]
        for begin, end in self.blocks:
            rows = slice(begin, end)
            if begin:
                table[rows, begin:] += table[rows, :begin] @ table[:begin, begin:]
                table[end:, rows] += table[end:, :begin] @ table[:begin, rows]
            block = np.column_stack((table[rows, rows], table[rows, end:].sum(axis=1)))
            invert(block)
            table[rows, rows] = block[:, :-1]
            table[rows, end:] = block[:, :-1] @ table[rows, end:]
        self.total_exit_time = self.solve(np.ones(size)).sum()

    def solve(self, rhs: Floats, left: bool = False) -> Floats:
        """The solution for (size,) or (size, columns) right-hand sides."""
        table = self.table.T if left else self.table
        if not self.blocks:
            return table @ rhs
        values = rhs.copy()
        for begin, end in self.blocks:
            total = values[begin:end] + table[begin:end, :begin] @ values[:begin]
            values[begin:end] = total if left else table[begin:end, begin:end] @ total
        for begin, end in reversed(self.blocks):
            total = values[begin:end] + table[begin:end, end:] @ values[end:]
            values[begin:end] = table[begin:end, begin:end] @ total if left else total
        return values
