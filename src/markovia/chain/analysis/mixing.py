"""The spectral gap and the mixing time (Levin, Peres and Wilmer, 2009), and row entropies."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np

from markovia.chain.analysis import powers
from markovia.chain.analysis.chain_graph import ChainGraph
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, dense, entry_rows, require_dense_size
from markovia.chain.solvers.dispatch import TooHard
from markovia.core import progress
from markovia.core.types import Array, Floats

MAX_DENSE = 3000
MIN_GAP = 1e-6
"""A gap below this is blurred by the rounding of eigenvalues near 1."""
MAX_IN_PROCESS = 1000
"""The eigenvalues of so many states take about a second."""
_CALL_PICKLED = """import pickle, sys
function, matrix = pickle.load(sys.stdin.buffer)
pickle.dump(function(matrix), sys.stdout.buffer)"""


@progress.shown("Computing the spectral gap")
def spectral_gap(matrix: Matrix, stationary: Floats, reversible: bool) -> float:
    """The absolute spectral gap, 1 - |λ₂|, of an aperiodic chain with one closed class."""
    size = len(stationary)
    if size > MAX_DENSE and not isinstance(matrix, np.ndarray):
        return _arnoldi_gap(matrix, stationary)
    matrix = dense(matrix, "the spectrum")
    if reversible and stationary.all():
        # The symmetrised matrix has the same eigenvalues, and they are well conditioned.
        root, root_matrix = np.sqrt(stationary), np.sqrt(matrix)
        symmetrised = root_matrix * root_matrix.T - np.outer(root, root)
        eigenvalues = _interruptible(np.linalg.eigvalsh, symmetrised)
    else:
        eigenvalues = _interruptible(np.linalg.eigvals, matrix - stationary)
    moduli = np.abs(eigenvalues)
    if (gap := 1 - moduli.max()) > MIN_GAP:
        return float(gap)
    # Some power of the matrix brings all the eigenvalues near the unit circle round to near 1.
    phases = np.angle(eigenvalues[moduli > 1 - 10 * MIN_GAP]) / (2 * np.pi)
    steps = lcm(*(Fraction(phase).limit_denominator(size).denominator for phase in phases.tolist()))
    if steps > size * size:
        return float(max(gap, 0))
    return float(-np.expm1(_log_modulus(powers.power(matrix, steps), stationary) / steps))


def _interruptible(function: Callable[[Floats], Array], matrix: Floats) -> Array:
    """LAPACK ignores Ctrl-C for minutes, so a large job runs in a process that can be killed.

    A thread will not do: OpenBLAS can deadlock if the program exits while one is still at work.
    """
    if len(matrix) <= MAX_IN_PROCESS:
        return function(matrix)
    command, job = [sys.executable, "-P", "-c", _CALL_PICKLED], pickle.dumps((function, matrix), 5)
    child = subprocess.run(command, input=job, capture_output=True)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed"
        raise TooHard(f"computing the eigenvalues of {len(matrix):,} states failed: {cause}")
    return np.asarray(pickle.loads(child.stdout))


def _log_modulus(matrix: Floats, stationary: Floats) -> float:
    """log |λ₂|, from the group inverse of I - P (Meyer, 1975), with eigenvalues 1 / (1 - λ)."""
    size = len(stationary)
    others = np.arange(size) != stationary.argmax()
    visits = ChainGraph(matrix).total_until_exit(others, np.eye(size))
    if not np.isfinite(visits).all():
        return 0.0
    visits -= stationary @ visits
    visits -= np.outer(visits.sum(axis=1), stationary)
    inverses = _interruptible(np.linalg.eigvals, visits)
    gaps = 1 / inverses[np.abs(inverses) > 1e-9 * np.abs(inverses).max()]
    return float(np.log1p((np.abs(gaps) ** 2 - 2 * gaps.real).max()) / 2)


def _arnoldi_gap(matrix: Matrix, stationary: Floats) -> float:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size = len(stationary)
    deflated = LinearOperator(matrix.shape, lambda v: matrix @ v - stationary @ v, dtype=float)
    initial = np.random.default_rng(0).random(size)
    restarts = max(3, min(300, int(powers.MAX_WORK / 40 / (powers.step_work(matrix) + 80 * size))))
    try:
        eigenvalues: Array = eigs(deflated, 4, ncv=40, v0=initial, tol=1e-11, maxiter=restarts)[0]
    except ArpackError:
        eigenvalues = np.ones(1)
    if (gap := 1 - np.abs(eigenvalues).max()) < MIN_GAP:
        raise TooHard(
            f"iteration could not single out the second eigenvalue of these {size:,} states; "
            "pass the matrix as a dense array to compute every eigenvalue"
        )
    return float(gap)


@progress.shown("Computing the mixing time")
def mixing_time(matrix: Matrix, stationary: Floats, start: Floats | None, distance: float) -> int:
    """The first step at which the total variation from `stationary` is at most `distance`."""

    def is_far(current: Floats) -> bool:
        return bool(np.abs(current - stationary).sum(axis=-1).max() > 2 * distance)

    steps = 0
    if start is None:
        if 1 - stationary.min() <= distance:
            return 0
        current, steps = dense(matrix, "the mixing time from every state"), 1
    else:
        current = start
        while is_far(current) and not powers.squaring_is_faster(matrix, steps):
            current, steps = current @ matrix, steps + 1
    if not is_far(current):
        return steps
    # The distance never grows: double the steps until it is small enough, then bisect.
    squares: list[Floats] = []
    for square in islice(powers.squares(matrix), 1000):
        if not is_far(later := powers.product(current, square)):
            break
        current, steps = later, steps + (1 << len(squares))
        require_dense_size(len(squares) * len(square), len(square), "so long a mixing time")
        squares.append(square)
    else:
        raise ValueError(f"the chain does not come within {distance:g} of stationary")
    while squares:
        if is_far(later := powers.product(current, squares.pop())):
            current, steps = later, steps + (1 << len(squares))
    return steps + 1


def row_entropies(matrix: Matrix) -> Floats:
    """(states,) the entropy of each row, in nats."""
    if isinstance(matrix, DampedMatrix):
        return np.asarray(matrix.row_entropies())
    if isinstance(matrix, np.ndarray):
        entries, rows = matrix, np.arange(len(matrix))[:, None]
    else:
        entries, rows = matrix.data, entry_rows(matrix)
    logs = np.log(entries + (entries == 0))
    # The log of a probability near 1 is lost to rounding, but follows from the rest of its row.
    if (likely := entries > 0.999).any():
        remainder = _row_sums(entries * ~likely, rows)
        logs[likely] = np.log1p(-remainder[np.broadcast_to(rows, likely.shape)[likely]])
    return 0 - _row_sums(entries * logs, rows)


def _row_sums(values: Floats, rows: Array) -> Array:
    return values.sum(axis=1) if values.ndim == 2 else np.bincount(rows, values)
