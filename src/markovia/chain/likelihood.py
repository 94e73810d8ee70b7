"""The likelihood of a chain's observed sequences, with missing steps summed out."""

import numpy as np

from markovia.chain.matrices import CSR, Matrix, dense, is_sparse, sparse
from markovia.chain.solvers.extended import BITS, from_extended, plus, times, to_extended
from markovia.core.errors import UnknownNameError
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.logs import log
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences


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


def forward(
    matrix: Matrix, start: Floats, codes: Ints, offsets: Ints, state_of: Ints
) -> tuple[Floats, Floats, int]:
    """The forward algorithm over the paths that agree with the `codes`, in extended exponents.

    Returns each sequence's log-likelihood. Then, for the last one, its final filter (0 if it is
    impossible) and how many of its steps are possible. `state_of` is each row's observed state.

    It does not use the engine's step, which sums over every transition into a state. This pushes
    weight only out of the states that are still possible, so a short gap costs next to nothing in
    a large sparse chain, even beside a state that all the others lead to.
    """
    matrix = matrix if is_sparse(matrix) else sparse(dense(matrix, "summing over missing steps"))
    # The start is one more row, from which every sequence begins.
    indptr = np.append(matrix.indptr, matrix.nnz + np.count_nonzero(start))
    weights = to_extended(np.append(matrix.data, start[start > 0]))
    rows = indptr, np.append(matrix.indices, start.nonzero()[0]), weights
    shape, likelihoods = (2, len(start) + 1), np.zeros(len(offsets) - 1, np.complex128)
    work = possible, joint = np.empty(shape, np.int64), np.zeros(shape, np.complex128)
    count, n_possible = _forward(rows, state_of.copy(), (codes, offsets), work, likelihoods)
    filtered = np.zeros(len(start))
    last = from_extended(joint[0, :count] - 1j * likelihoods[-1].imag)
    filtered[possible[0, :count]] = last / likelihoods[-1].real
    return log(likelihoods.real) + likelihoods.imag * (BITS * np.log(2)), filtered, n_possible


@lean_kernel
def _forward(
    rows: CSR, state_of: Ints, data: tuple[Ints, Ints], work: tuple[Ints, Array], likelihoods: Array
) -> tuple[int, int]:
    """Returns how many states are `possible` at the end, and the last sequence's `n_possible`."""
    (indptr, successors, weights), (codes, offsets), (possible, joint) = rows, data, work
    alpha, following, count, n_possible = joint[0], joint[1], 0, 0
    for sequence in range(len(likelihoods)):
        count, n_possible, possible[0, 0], alpha[0] = 1, 0, len(state_of), 1
        for code in codes[offsets[sequence] : offsets[sequence + 1]]:
            reached = 0
            for index in range(count):
                for at in range(indptr[possible[0, index]], indptr[possible[0, index] + 1]):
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
