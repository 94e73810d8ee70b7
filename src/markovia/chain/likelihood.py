"""The probability of observed sequences, with missing steps summed over."""

from math import prod

import numpy as np

from markovia.chain.matrices import Matrix, dense, is_sparse, sparse
from markovia.core.labels import MISSING, UNKNOWN, Labels, unknown_name
from markovia.core.types import Array, Data, Floats, Ints
from markovia.kernels.compiling import lean_kernel
from markovia.sequences import Sequences, as_sequences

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
        raise unknown_name("choice for unknown", unknown, ("error", "missing"))
    values = single_column(data)
    codes = states.codes(values)
    if codes[step := int(codes.argmin())] == UNKNOWN:
        if unknown == "error":
            raise unknown_name("state", values[step], states, data.place(step))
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
    size, totals = len(start), np.zeros(len(firsts))
    matrix = matrix if is_sparse(matrix) else sparse(dense(matrix, "summing over missing steps"))
    # The start is one more row, from which every sequence sets out.
    rows = (
        np.append(matrix.indptr, matrix.nnz + np.count_nonzero(start)),
        np.append(matrix.indices, start.nonzero()[0]),
        np.append(matrix.data, start[start > 0]),
    )
    shown = np.arange(size) if shown is None else shown.copy()
    possible, chances = np.empty((2, size + 1), np.int64), np.zeros((2, size + 1))
    _forward(rows, shown, codes, offsets, possible, chances, totals)
    return totals


@lean_kernel
def _forward(
    rows: tuple[Ints, Ints, Floats],
    shown: Ints,
    codes: Ints,
    offsets: Ints,
    possible: Ints,
    chances: Floats,
    totals: Floats,
) -> None:
    """Follow only the states that are still possible: one, except after missing steps."""
    begins, successors, weights = rows
    now, later = chances[0], chances[1]
    for sequence in range(len(totals)):
        count, possible[0, 0], now[0] = 1, len(shown), 1
        for code in codes[offsets[sequence] : offsets[sequence + 1]]:
            found, mass = 0, 0.0
            for index in range(count):
                for at in range(begins[possible[0, index]], begins[possible[0, index] + 1]):
                    state, chance = successors[at], now[index] * weights[at]
                    if chance and code in (shown[state], MISSING):
                        possible[1, found] = state
                        found += later[state] == 0
                        later[state] += chance
                        mass += chance
            for index in range(found):
                state = possible[0, index] = possible[1, index]
                now[index], later[state] = later[state] / mass, 0
            count = found
            totals[sequence] += np.log(mass)
