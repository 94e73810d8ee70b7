"""The likelihood of a chain's observed sequences, with missing steps summed out."""

from math import log, prod
from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import Matrix, dense, is_sparse, sparse
from markovia.chain.solvers.extended import BITS, from_extended, plus, times, to_extended
from markovia.core.errors import UnknownNameError
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences

_MAX_SHORT = 200
"""Steps in a path whose probability is taken in Python, which is faster than encoding it."""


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
    """The codes of one sequence, which may be empty or a single state."""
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


def short_path_probability(
    matrix: Matrix, start: Floats, states: Labels, path: Data
) -> float | None:
    """The plain product along a short list of states; None for any other data."""
    if not (type(path) is list and 0 < len(path) <= _MAX_SHORT and isinstance(matrix, np.ndarray)):
        return None
    try:
        codes = [states.position(state, "state") for state in path]
    except ValueError:
        return None
    return float(start[codes[0]] * prod(map(matrix.item, codes[:-1], codes[1:])))


def log_likelihoods(
    matrix: Matrix, start: Floats, codes: Ints, offsets: Ints, state_of: Ints | None = None
) -> Floats:
    """(sequences,) `state_of` gives the observed state of each row, if they are expanded states."""
    firsts = offsets[:-1]
    if state_of is None and codes.min() >= 0:
        factors = np.empty(len(codes))
        if len(codes) > 1:
            factors[1:] = matrix[codes[:-1], codes[1:]]
        factors[firsts] = start[codes[firsts]]
        with np.errstate(divide="ignore"):
            return np.add.reduceat(np.log(factors, out=factors), firsts)
    state_of = np.arange(len(start)) if state_of is None else state_of
    return forward(matrix, start, codes, offsets, state_of).log_likelihoods


class ForwardResult(NamedTuple):
    """The results of the forward algorithm."""

    log_likelihoods: Floats
    """(sequences,)"""
    filtered: Floats
    """(states,) the distribution at the last step of the last sequence; 0 if it is impossible."""
    n_possible: int
    """The steps of the last sequence before any that is impossible."""


def forward(
    matrix: Matrix, start: Floats, codes: Ints, offsets: Ints, state_of: Ints
) -> ForwardResult:
    """The forward algorithm over the paths that agree with the `codes`, in extended exponents.

    It does not use the engine's step, which sums over every transition into a state. This pushes
    weight only out of the states that are still possible, so a short gap costs next to nothing in
    a large sparse chain, even beside a state that all the others lead to.
    """
    matrix = matrix if is_sparse(matrix) else sparse(dense(matrix, "summing over missing steps"))
    # The start is one more row, from which every sequence bounds.
    rows = (
        np.append(matrix.indptr, matrix.nnz + np.count_nonzero(start)),
        np.append(matrix.indices, start.nonzero()[0]),
        to_extended(np.append(matrix.data, start[start > 0])),
    )
    shape, likelihoods = (2, len(start) + 1), np.zeros(len(offsets) - 1, np.complex128)
    possible, joint = np.empty(shape, np.int64), np.zeros(shape, np.complex128)
    count, n_possible = _forward(
        rows, state_of.copy(), codes, offsets, possible, joint, likelihoods
    )
    filtered = np.zeros(len(start))
    last = from_extended(joint[0, :count] - 1j * likelihoods[-1].imag)
    filtered[possible[0, :count]] = last / likelihoods[-1].real
    with np.errstate(divide="ignore"):
        return ForwardResult(
            np.log(likelihoods.real) + likelihoods.imag * (BITS * log(2)), filtered, n_possible
        )


@lean_kernel
def _forward(
    rows: tuple[Ints, Ints, Array],
    state_of: Ints,
    codes: Ints,
    offsets: Ints,
    possible: Ints,
    joint: Array,
    likelihoods: Array,
) -> tuple[int, int]:
    """Returns how many states are `possible` at the end, and the last sequence's `n_possible`."""
    bounds, successors, weights = rows
    alpha, following, count, n_possible = joint[0], joint[1], 0, 0
    for sequence in range(len(likelihoods)):
        count, n_possible, possible[0, 0], alpha[0] = 1, 0, len(state_of), 1
        for code in codes[offsets[sequence] : offsets[sequence + 1]]:
            reached = 0
            for index in range(count):
                for at in range(bounds[possible[0, index]], bounds[possible[0, index] + 1]):
                    state = successors[at]
                    if weights[at].real and code in (state_of[state], MISSING):
                        possible[1, reached] = state
                        reached += following[state].real == 0
                        following[state] = plus(following[state], times(alpha[index], weights[at]))
            for index in range(reached):
                state = possible[0, index] = possible[1, index]
                alpha[index], following[state] = following[state], 0
            count, n_possible = reached, n_possible + (reached > 0)
        for index in range(count):
            likelihoods[sequence] = plus(likelihoods[sequence], alpha[index])
    return count, n_possible
