"""The probability of observed sequences, with missing steps summed over."""

from math import log, prod
from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import Matrix, dense, is_sparse, sparse
from markovia.chain.solvers.extended import BITS, narrowed, plus, times, widened
from markovia.core.errors import UnknownNameError
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences

SHORT = 200


def single_column(data: Sequences) -> Array:
    """(steps,) the observed states."""
    if data.values.ndim == 2 and data.values.shape[1] > 1:
        raise ValueError(
            f"a chain has one state at each step, but the data has shape {data.values.shape}; "
            "choose one column, or pass list(array) if each row is a sequence"
        )
    return data.values.reshape(-1)


def encoded(data: Sequences, states: Labels, unknown: str = "error") -> Ints:
    """(steps,) the position of each observed state, or `MISSING`."""
    if unknown not in ("error", "missing"):
        raise UnknownNameError("choice for unknown", unknown, ("error", "missing"))
    values = single_column(data)
    codes = states.codes(values)
    if codes[step := int(codes.argmin())] == UNKNOWN:
        if unknown == "error":
            raise UnknownNameError("state", values[step], states, data.place(step))
        codes[codes == UNKNOWN] = MISSING
    return codes


def encoded_history(history: Data, states: Labels) -> Ints:
    """The codes of one sequence, which may be empty or a lone state."""
    if not isinstance(history, np.ndarray | list) and np.ndim(history) == 0 and history in states:
        history = [history]
    if hasattr(history, "__len__") and not len(history):
        return np.zeros(0, np.int64)
    if (sequences := as_sequences(history)).n_sequences > 1:
        raise ValueError(f"a history is one sequence, not {sequences.n_sequences:,}")
    return encoded(sequences, states)


def total(scores: Floats, data: Sequences) -> float:
    """The sum of each sequence's score times its weight. One of weight 0 may be impossible."""
    if data.weights is None:
        return float(scores.sum())
    return float(scores[data.weights > 0] @ data.weights[data.weights > 0])


def of_short_path(matrix: Matrix, start: Floats, states: Labels, path: Data) -> float | None:
    """The plain product along a short list of states; None for any other data."""
    if type(path) is not list or not 0 < len(path) <= SHORT or not isinstance(matrix, np.ndarray):
        return None
    try:
        codes = [states.position(state, "state") for state in path]
    except ValueError:
        return None
    return float(start[codes[0]] * prod(map(matrix.item, codes[:-1], codes[1:])))


def log_likelihoods(
    matrix: Matrix, start: Floats, codes: Ints, offsets: Ints, shown: Ints | None = None
) -> Floats:
    """One per sequence. `shown` is the code that each state shows, where that is not itself."""
    firsts = offsets[:-1]
    if shown is None and codes.min() >= 0:
        chances = np.empty(len(codes))
        if len(codes) > 1:
            chances[1:] = matrix[codes[:-1], codes[1:]]
        chances[firsts] = start[codes[firsts]]
        with np.errstate(divide="ignore"):
            return np.add.reduceat(np.log(chances, out=chances), firsts)
    shown = np.arange(len(start)) if shown is None else shown
    return forward(matrix, start, codes, offsets, shown).log_likelihoods


class Forward(NamedTuple):
    """What the forward algorithm gives."""

    log_likelihoods: Floats
    """(sequences,)"""
    filtered: Floats
    """(states,) the distribution at the last step of the last sequence; 0 if it is impossible."""
    n_possible: int
    """The steps of the last sequence before any that is impossible."""


def forward(matrix: Matrix, start: Floats, codes: Ints, offsets: Ints, shown: Ints) -> Forward:
    """Sum over the paths whose states show the `codes`, with numbers that cannot underflow.

    The engine visits every transition at every step. This follows only those out of the states
    that are still possible, so a short gap in a large sparse chain costs next to nothing.
    """
    matrix = matrix if is_sparse(matrix) else sparse(dense(matrix, "summing over missing steps"))
    # The start is one more row, from which every sequence sets out.
    rows = (
        np.append(matrix.indptr, matrix.nnz + np.count_nonzero(start)),
        np.append(matrix.indices, start.nonzero()[0]),
        widened(np.append(matrix.data, start[start > 0])),
    )
    shape, totals = (2, len(start) + 1), np.zeros(len(offsets) - 1, np.complex128)
    possible, joint = np.empty(shape, np.int64), np.zeros(shape, np.complex128)
    count, n_possible = _forward(rows, shown.copy(), codes, offsets, possible, joint, totals)
    filtered = np.zeros(len(start))
    last = narrowed(joint[0, :count] - 1j * totals[-1].imag)
    filtered[possible[0, :count]] = last / totals[-1].real
    with np.errstate(divide="ignore"):
        return Forward(np.log(totals.real) + totals.imag * (BITS * log(2)), filtered, n_possible)


@lean_kernel
def _forward(
    rows: tuple[Ints, Ints, Array],
    shown: Ints,
    codes: Ints,
    offsets: Ints,
    possible: Ints,
    joint: Array,
    totals: Array,
) -> tuple[int, int]:
    """Returns how many states are `possible` at the end, and the last sequence's `n_possible`."""
    begins, successors, weights = rows
    now, later, count, n_possible = joint[0], joint[1], 0, 0
    for sequence in range(len(totals)):
        count, n_possible, possible[0, 0], now[0] = 1, 0, len(shown), 1
        for code in codes[offsets[sequence] : offsets[sequence + 1]]:
            reached = 0
            for index in range(count):
                for at in range(begins[possible[0, index]], begins[possible[0, index] + 1]):
                    state = successors[at]
                    if weights[at].real and code in (shown[state], MISSING):
                        possible[1, reached] = state
                        reached += later[state].real == 0
                        later[state] = plus(later[state], times(now[index], weights[at]))
            for index in range(reached):
                state = possible[0, index] = possible[1, index]
                now[index], later[state] = later[state], 0
            count, n_possible = reached, n_possible + (reached > 0)
        for index in range(count):
            totals[sequence] = plus(totals[sequence], now[index])
    return count, n_possible
