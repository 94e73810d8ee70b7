"""The residual of Hamilton's model in each history of states, and its derivatives.

A residual is linear in z: a 1, and then for each lag from 0, the observation and the columns of
the formula. `histories` is (histories, 1 + order), latest first. `levels` is (states, 1 + columns):
each state's mean and slopes. `lag_slopes` is (1 or states, order).
"""

import math

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints


@lean_kernel
def fill_z(columns: Floats, origin: float, size: int, z: Floats) -> None:
    """From encoded rows (width, rows), whose every `size`-th column is an observation."""
    z[0] = 1
    for column in range(len(columns)):
        for row in range(z.shape[1]):
            z[0, row] = z[0, row] if columns[column, row] == columns[column, row] else 0
    for column in range(len(columns)):
        shift = 0 if column % size else origin
        for row in range(z.shape[1]):
            z[1 + column, row] = columns[column, row] - shift if z[0, row] else 0


@lean_kernel
def to_log_densities(residuals: Floats, is_complete: Floats, variances: Floats) -> None:
    """In place, for (histories, rows) residuals and (histories, 1) variances."""
    for at in range(len(residuals)):
        factor, constant = -0.5 / variances[at, 0], -math.log(2 * math.pi * variances[at, 0]) / 2
        for row in range(residuals.shape[1]):
            residuals[at, row] = factor * residuals[at, row] ** 2 + constant * is_complete[row]


@lean_kernel
def residual_maps(histories: Ints, levels: Floats, lag_slopes: Floats, maps: Floats) -> None:
    """Give `maps` (histories, len(z)) the coefficients of z in each residual."""
    size = levels.shape[1]
    for at in range(len(histories)):
        maps[at, 0] = 0
        for lag in range(histories.shape[1]):
            state, first = histories[at, lag], 1 + lag * size
            factor = -lag_slopes[histories[at, 0] % len(lag_slopes), lag - 1] if lag else 1.0
            maps[at, 0] -= factor * levels[state, 0]
            maps[at, first] = factor
            for column in range(1, size):
                maps[at, first + column] = -factor * levels[state, column]


@lean_kernel
def add_gauss_newton(
    histories: Ints,
    levels: Floats,
    maps: Floats,
    products: Floats,
    jacobian: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """Add up the gradient and the information in the means, the slopes, then the lag slopes.

    `products` (histories, len(z), len(z)) are the cross-products of z, over the noise's variance.
    `jacobian` (coefficients, len(z)) is room for the derivatives of a residual, signs reversed.
    """
    (n_states, size), order = levels.shape, histories.shape[1] - 1
    n_coefficients, width = jacobian.shape
    n_lag_rows = (n_coefficients - n_states * size) // order
    for at in range(len(histories)):
        jacobian[:] = 0
        for lag in range(order + 1):
            state, first = histories[at, lag], 1 + lag * size
            jacobian[state, 0] += maps[at, first]
            for column in range(1, size):
                slope = n_states + state * (size - 1) + column - 1
                jacobian[slope, first + column] = maps[at, first]
            if lag:  # The derivative in a lag slope is that lag's deviation from its mean.
                row = n_states * size + histories[at, 0] % n_lag_rows * order + lag - 1
                jacobian[row, 0], jacobian[row, first] = -levels[state, 0], 1
                for column in range(1, size):
                    jacobian[row, first + column] = -levels[state, column]
        for row in range(n_coefficients):
            for right in range(width):
                weighted = 0.0
                for left in range(width):
                    weighted += jacobian[row, left] * products[at, left, right]
                gradient[row] += weighted * maps[at, right]
                for other in range(n_coefficients if weighted else 0):
                    information[row, other] += weighted * jacobian[other, right]
