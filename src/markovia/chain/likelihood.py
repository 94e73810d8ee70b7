"""The likelihood of a chain's observed sequences, with missing and absent steps summed out."""

from collections.abc import Iterable

import numpy as np

from markovia.chain.analysis.powers import MAX_WORK, step_work
from markovia.chain.matrices import CSR, Matrix, dense, is_sparse, sparse
from markovia.chain.solvers.extended import BITS, from_extended, from_logs, plus, times, to_extended
from markovia.core.errors import UnknownNameError
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.logs import log
from markovia.core.notes import option
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.engine.powers import MAX_STATES, log_powers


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


def encoded_history(history: Data, states: Labels, step: str | None) -> tuple[Ints, Ints]:
    """The codes of one sequence, which may be empty or a single state, and the gap before each."""
    if not isinstance(history, np.ndarray | list) and np.ndim(history) == 0 and history in states:
        history = [history]
    if hasattr(history, "__len__") and not len(history):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if (sequences := as_sequences(history, step=step)).n_sequences > 1:
        raise ValueError(f"a history is one sequence, not {sequences.n_sequences:,}")
    return encoded(sequences, states), gaps_of(sequences)


def gaps_of(data: Sequences) -> Ints:
    """(steps,) how many steps are absent just before each row."""
    return np.zeros(data.n_steps, np.int64) if data.gaps is None else data.gaps


def forward(
    matrix: Matrix, start: Floats, data: tuple[Ints, Ints, Ints], state_of: Ints
) -> tuple[Floats, Floats, int]:
    """The forward algorithm over the paths that agree with the data, in extended exponents.

    `data` is the codes, the gap before each, and the offsets. Returns each sequence's
    log-likelihood. Then, for the last one, its final filter (0 if it is impossible) and how many
    of its steps are possible. `state_of` is the observed state for each row of the matrix.

    It does not use the engine's step, which sums over every transition into a state. This pushes
    weight only out of the states that are still possible, so a short gap costs next to nothing in
    a large sparse chain, even beside a state that all the others lead to.
    """
    matrix = matrix if is_sparse(matrix) else sparse(dense(matrix, "summing over missing steps"))
    powers = [(np.diff(matrix.indptr), matrix.indices, to_extended(matrix.data))]
    for power in _log_squares(matrix, data[1]):
        is_edge = np.isfinite(power)
        powers.append((is_edge.sum(axis=1), is_edge.nonzero()[1], from_logs(power[is_edge])))
    # The start is one more row, from which every sequence begins.
    first = [0, np.count_nonzero(start)], start.nonzero()[0], to_extended(start[start > 0])
    lengths, successors, weights = map(np.concatenate, zip(first, *powers, strict=True))
    rows = lengths.cumsum(), successors, weights
    shape, likelihoods = (2, len(start) + 1), np.zeros(len(data[2]) - 1, np.complex128)
    work = possible, joint = np.empty(shape, np.int64), np.zeros(shape, np.complex128)
    count, n_possible = _forward(rows, state_of.copy(), data, work, likelihoods)
    filtered = np.zeros(len(start))
    last = from_extended(joint[0, :count] - 1j * likelihoods[-1].imag)
    filtered[possible[0, :count]] = last / likelihoods[-1].real
    return log(likelihoods.real) + likelihoods.imag * (BITS * np.log(2)), filtered, n_possible


def _log_squares(matrix: Matrix, gaps: Ints) -> Iterable[Floats]:
    """log P², log P⁴ and so on; none if the gaps cost less step by step."""
    size, longest = matrix.shape[0], int(gaps.max())
    n_levels, limit = (longest + 1).bit_length(), int(MAX_WORK / step_work(matrix))
    # BLAS takes the states³ products of a squaring some 100 times faster than the recursion would.
    by_powers = n_levels * size**2 * (size / 100 + 10 + np.count_nonzero(gaps) / 2)
    if size <= MAX_STATES and (longest > limit or by_powers < float(gaps.sum()) * matrix.nnz):
        return log_powers(log(matrix.toarray()), n_levels)[1:]
    if longest > limit:
        raise ValueError(
            f"a gap of {longest:,} steps is above the limit of {limit:,} for a chain this large; "
            f"end a sequence at each long gap with {option('by')}, or pass {option('step', 'row')}"
        )
    return ()


@lean_kernel
def _forward(
    rows: CSR,
    state_of: Ints,
    data: tuple[Ints, Ints, Ints],
    work: tuple[Ints, Array],
    likelihoods: Array,
) -> tuple[int, int]:
    """Returns how many states are `possible` at the end, and the last sequence's `n_possible`.

    The `rows` are the start, as state -1, and then those of P, P², P⁴ and so on.
    """
    (indptr, successors, weights), (codes, gaps, offsets), (possible, joint) = rows, data, work
    alpha, following, count, n_possible = joint[0], joint[1], 0, 0
    highest = (len(indptr) - 2) // len(state_of) - 1
    for sequence in range(len(likelihoods)):
        count, n_possible, possible[0, 0], alpha[0] = 1, 0, -1, 1
        for step in range(offsets[sequence], offsets[sequence + 1]):
            remaining, level = gaps[step] + 1, highest
            while remaining:
                while 1 << level > remaining:
                    level -= 1
                remaining -= 1 << level
                code, reached = MISSING if remaining else codes[step], 0
                for index in range(count):
                    row = 1 + level * len(state_of) + possible[0, index]
                    for at in range(indptr[row], indptr[row + 1]):
                        state = successors[at]
                        if weights[at].real and code in (state_of[state], MISSING):
                            possible[1, reached] = state
                            reached += following[state].real == 0
                            weight = times(alpha[index], weights[at])
                            following[state] = plus(following[state], weight)
                for index in range(reached):
                    state = possible[0, index] = possible[1, index]
                    alpha[index], following[state] = following[state], 0
                count = reached
            n_possible += count > 0
        for index in range(count):
            likelihoods[sequence] = plus(likelihoods[sequence], alpha[index])
    return count, n_possible
