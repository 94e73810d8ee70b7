"""How fast a chain forgets its start, and how much each step surprises."""

from fractions import Fraction
from itertools import islice
from math import lcm

import numpy as np

from markovia.chain.analysis import powers
from markovia.chain.analysis.network import Network
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, dense, entry_rows, require_room
from markovia.chain.solvers.choice import TooHard
from markovia.core.types import Array, Floats

MAX_DENSE = 3000
NARROW = 1e-6
"""A gap below this is blurred by the rounding of eigenvalues near 1."""


def spectral_gap(matrix: Matrix, stationary: Floats, reversible: bool) -> float:
    """1 minus the second largest modulus of an eigenvalue, where that is below 1."""
    size = len(stationary)
    if size > MAX_DENSE and not isinstance(matrix, np.ndarray):
        return _large_gap(matrix, stationary)
    matrix = dense(matrix, "the spectrum")
    if reversible and stationary.all():
        # This has the same eigenvalues, and they are not sensitive to rounding.
        root, half = np.sqrt(stationary), np.sqrt(matrix)
        values: Array = np.linalg.eigvalsh(half * half.T - np.outer(root, root))
    else:
        values = np.linalg.eigvals(matrix - stationary)
    moduli = np.abs(values)
    if (gap := 1 - moduli.max()) > NARROW:
        return float(gap)
    # Some power of the matrix brings all the eigenvalues near the unit circle round to near 1.
    turns = np.angle(values[moduli > 1 - 10 * NARROW]) / (2 * np.pi)
    steps = lcm(*(Fraction(turn).limit_denominator(size).denominator for turn in turns.tolist()))
    if steps > size * size:
        return float(max(gap, 0))
    return float(-np.expm1(_log_modulus(powers.power(matrix, steps), stationary) / steps))


def _log_modulus(matrix: Floats, stationary: Floats) -> float:
    """The log of the second modulus, from the group inverse, whose eigenvalues are 1 / (1 - λ)."""
    size = len(stationary)
    visits = Network(matrix).gathered(np.arange(size) != stationary.argmax(), np.eye(size))
    if not np.isfinite(visits).all():
        return 0.0
    visits -= stationary @ visits
    visits -= np.outer(visits.sum(axis=1), stationary)
    inverses = np.linalg.eigvals(visits)
    slips = 1 / inverses[np.abs(inverses) > 1e-9 * np.abs(inverses).max()]
    return float(np.log1p((np.abs(slips) ** 2 - 2 * slips.real).max()) / 2)


def _large_gap(matrix: Matrix, stationary: Floats) -> float:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size = len(stationary)
    rest = LinearOperator(matrix.shape, lambda v: matrix @ v - stationary @ v, dtype=np.float64)
    first = np.random.default_rng(0).random(size)
    restarts = max(3, min(300, int(powers.MAX_WORK / 40 / (powers.step_work(matrix) + 80 * size))))
    try:
        found: Array = eigs(rest, 4, ncv=40, v0=first, tol=1e-11, maxiter=restarts)[0]
    except ArpackError:
        found = np.ones(1)
    if (gap := 1 - np.abs(found).max()) < NARROW:
        raise TooHard(
            f"iteration could not single out the second eigenvalue of these {size:,} states; "
            "pass the matrix as a dense array to compute every eigenvalue"
        )
    return float(gap)


def mixing_time(matrix: Matrix, stationary: Floats, start: Floats | None, distance: float) -> int:
    """The first step at which the total variation from `stationary` is at most `distance`."""

    def is_far(shares: Floats) -> bool:
        return bool(np.abs(shares - stationary).sum(axis=-1).max() > 2 * distance)

    steps = 0
    if start is None:
        if 1 - stationary.min() <= distance:
            return 0
        shares, steps = dense(matrix, "the mixing time from every state"), 1
    else:
        shares = start
        while is_far(shares) and not powers.squaring_is_quicker(matrix, steps):
            shares, steps = shares @ matrix, steps + 1
    if not is_far(shares):
        return steps
    # The distance never grows: go on by ever longer strides, then by ever shorter ones.
    strides: list[Floats] = []
    for stride in islice(powers.squares(matrix), 1000):
        if not is_far(later := powers.product(shares, stride)):
            break
        shares, steps = later, steps + (1 << len(strides))
        require_room(len(strides) * len(stride), len(stride), "so long a mixing time")
        strides.append(stride)
    else:
        raise ValueError(f"the chain does not come within {distance:g} of stationary")
    while strides:
        if is_far(later := powers.product(shares, strides.pop())):
            shares, steps = later, steps + (1 << len(strides))
    return steps + 1


def row_entropies(matrix: Matrix) -> Floats:
    """(states,) the entropy of each row, in nats."""
    if isinstance(matrix, DampedMatrix):
        return np.asarray(matrix.row_entropies())
    if isinstance(matrix, np.ndarray):
        chances, rows = matrix, np.arange(len(matrix))[:, None]
    else:
        chances, rows = matrix.data, entry_rows(matrix)
    logs = np.log(chances + (chances == 0))
    # The log of a probability near 1 is lost to rounding, but follows from the rest of its row.
    if (likely := chances > 0.999).any():
        rest = _row_sums(chances * ~likely, rows)
        logs[likely] = np.log1p(-rest[np.broadcast_to(rows, likely.shape)[likely]])
    return 0 - _row_sums(chances * logs, rows)


def _row_sums(values: Floats, rows: Array) -> Array:
    return values.sum(axis=1) if values.ndim == 2 else np.bincount(rows, values)
