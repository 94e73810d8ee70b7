"""The functions of a formula that learn constants from the training data, or give several columns.

Each has two parts. `learn` takes the finite training values and the user's options, and gives the
constants. `columns` takes any values (rows,) and those constants, and gives (columns, rows).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from markovia.core.checks import numbers, whole_number
from markovia.core.types import Floats

MAX_COLUMNS = 200


class Basis(NamedTuple):
    learn: Callable[..., Any]
    columns: Callable[[Floats, Floats], Floats]
    suffix: Callable[[int], str] = lambda at: str(at + 1)
    """What tells one of its columns from the others."""
    needs_data: bool = True


def _require_distinct(x: Floats, count: int) -> None:
    if (distinct := len(np.unique(x))) <= count:
        raise ValueError(f"{count} columns need more than the {distinct} distinct value(s) it has")


def _scale(x: Floats) -> Any:
    _require_distinct(x, 1)
    return x.mean(), x.std(ddof=1)


def _standardised(x: Floats, constants: Floats) -> Floats:
    centre, deviation = constants
    return np.asarray((x[None] - centre) / deviation)


def _recurrence(x: Floats, degree: int = 1) -> Any:
    """The coefficients of the three-term recurrence of polynomials that are orthonormal on `x`."""
    _require_distinct(x, whole_number(degree, "the degree", 1, MAX_COLUMNS))
    constants, before, norm = [len(x) ** -0.5], 0 * x, 0.0
    current = np.full(len(x), constants[0])
    for _ in range(degree):
        centre = x @ current**2
        following = (x - centre) * current - norm * before
        norm = float(np.linalg.norm(following))
        constants += [centre, norm]
        before, current = current, following / norm
    return constants


def _polynomials(x: Floats, constants: Floats) -> Floats:
    columns, last_norm = [0 * x, 0 * x + constants[0]], 0.0
    for centre, norm in constants[1:].reshape(-1, 2):
        columns.append(((x - centre) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return np.array(columns[2:])


def _knots(x: Floats, n_inner: int, given: Any) -> Floats:
    """The two ends of the data, and between them the knots given, or else quantiles."""
    if given is not None:
        knots = np.concatenate(([x.min()], np.sort(numbers(given, "knots", 1)), [x.max()]))
        if not (np.diff(knots) > 0).all():
            raise ValueError(f"knots must differ, and lie between {x.min():g} and {x.max():g}")
        return knots
    levels = np.linspace(0, 1, n_inner + 2)
    knots = np.quantile(x, levels)
    # One value that fills much of the data would be several of its quantiles.
    return knots if (np.diff(knots) > 0).all() else np.quantile(np.unique(x), levels)


def _b_spline_knots(x: Floats, df: int | None = None, knots: Any = None, degree: int = 3) -> Any:
    whole_number(degree, "the degree", 1, 9)
    _require_distinct(x, df := whole_number(df or degree, "df", degree, MAX_COLUMNS))
    return np.append(degree, _knots(x, df - degree, knots))


def _b_splines(x: Floats, constants: Floats) -> Floats:
    degree = whole_number(int(constants[0]), "the degree", 1, 9)
    padded = np.pad(constants[1:], degree, mode="edge")
    spline = scipy.interpolate.BSpline(padded, np.eye(len(padded) - degree - 1), degree)
    return _continued_linearly(spline, x, constants[1:])


def _natural_knots(x: Floats, df: int = 3, knots: Any = None) -> Any:
    _require_distinct(x, whole_number(df, "df", 1, MAX_COLUMNS))
    return _knots(x, df - 1, knots)


def _natural_splines(x: Floats, knots: Floats) -> Floats:
    """Each is 1 at one knot and 0 at the others, so a coefficient is the rise from the first."""
    spline = scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    return _continued_linearly(spline, x, knots)


def _continued_linearly(spline: Any, x: Floats, knots: Floats) -> Floats:
    """Without the first column, which the intercept replaces. A cubic would run wild outside."""
    inside = x.clip(knots[0], knots[-1])
    return np.asarray((spline(inside).T + spline(inside, 1).T * (x - inside))[1:])


def _period(x: Floats, period: float, harmonics: int = 1) -> Any:
    if not numbers(period, "the period", 0) > 0:
        raise ValueError(f"the period must be above 0, not {period!r}")
    return period, whole_number(harmonics, "harmonics", 1, MAX_COLUMNS // 2)


def _harmonics(x: Floats, constants: Floats) -> Floats:
    period, count = constants
    angles = np.outer(np.arange(1, min(count, MAX_COLUMNS) + 1), x % period * (2 * np.pi / period))
    return np.stack((np.cos(angles), np.sin(angles)), axis=1).reshape(-1, len(x))


def _harmonic_name(at: int) -> str:
    return ("cos", "sin")[at % 2] + (f" {at // 2 + 1}" if at > 1 else "")


BASES = {
    "center": Basis(lambda x: (x.mean(), 1), _standardised),
    "scale": Basis(_scale, _standardised),
    "poly": Basis(_recurrence, _polynomials),
    "bs": Basis(_b_spline_knots, _b_splines),
    "ns": Basis(_natural_knots, _natural_splines),
    "cyclic": Basis(_period, _harmonics, _harmonic_name, needs_data=False),
}
BASES |= {"centre": BASES["center"], "standardize": BASES["scale"], "cr": BASES["ns"]}
