"""The three semirings in which the recursion runs.

`Scaled` is ordinary floating point, rescaled at every step (Rabiner, 1989): fast, but able to
underflow. `Extended` gives every number an exponent of its own, so that none is ever lost.
`MaxPlus` works on logarithms and keeps the larger of two terms instead of adding them, which
turns the forward algorithm into Viterbi's. `kernels.recursion` proves when `Scaled` is enough.
"""

import math
import sys
from functools import reduce
from typing import ClassVar, Self

from markovia.engine.cpu.simd.vectors import WHOLE, Vector

LN2 = math.log(2)
# ln 2 in two parts, the first with trailing zeros so that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
LOWEST = -sys.float_info.max
# (exp(x) - 1) / x for |x| < ln 2 / 2: Taylor's series, economised to an error of 1e-17.
_EXP_SERIES = (
    1.0, 0.5000000000000006, 0.1666666666666668, 0.04166666666657286, 0.00833333333331956,
    0.0013888888932586684, 0.000198412698901562, 2.4801504223004426e-05, 2.7557240802111588e-06,
    2.7626408708679167e-07, 2.5110080609180445e-08,
)  # fmt: skip
_NEGLIGIBLE = -200.0
"""A term this many binary places below another cannot change their sum."""


def _exp(small: Vector) -> Vector:
    """exp within ln 2 / 2 of 0. The odd and even terms are summed apart, to run in parallel."""
    square = small * small
    odd, even = (
        reduce(lambda total, term: total * square + term, map(small.like, terms[::-1]))
        for terms in (_EXP_SERIES[::2], _EXP_SERIES[1::2])
    )
    return odd * small + (even * square + 1)


class Number:
    """An element of a semiring in each lane, held in `len(ZERO)` vectors, its parts."""

    ZERO: ClassVar[tuple[float, ...]]

    def __init__(self, *parts: Vector) -> None:
        self.parts = parts

    @classmethod
    def from_log(cls, log: Vector) -> Self:
        raise NotImplementedError

    def log(self) -> Vector:
        raise NotImplementedError

    def as_floats(self) -> Vector:
        """The nearest ordinary floats."""
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        raise NotImplementedError

    def __mul__(self, other: Self) -> Self:
        raise NotImplementedError

    def reciprocal(self) -> Self:
        raise NotImplementedError

    def rescaling(self) -> tuple[Self, Vector]:
        """A factor that brings this near 1 without rounding, and the logarithm that it removes."""
        raise NotImplementedError

    def roughly_plus(self, other: Self) -> Self:
        """A sum that is good enough for `rescaling` and `underflow_margin`."""
        return self + other

    def normalised(self) -> Self:
        """The same number, in a `dtype` that stands any number of further products."""
        return self

    def underflow_margin(self) -> Vector:
        """How far this is from underflow: the value itself, or 1 if it cannot underflow."""
        return self.parts[0].like(1)


class Scaled(Number):
    """The scaled semiring: ordinary floats."""

    ZERO = (0.0,)

    @classmethod
    def from_log(cls, log: Vector) -> Self:
        log = log.at_least(-1023 * LN2)
        biased = log * (1 / LN2) + WHOLE  # Beyond 2**52 floats are whole, so this sum rounds.
        exponent = biased - WHOLE
        return cls(_exp(log - exponent * _LN2_HIGH - exponent * _LN2_LOW) * biased.as_exponent())

    def log(self) -> Vector:
        return self.as_floats().log()

    def as_floats(self) -> Vector:
        return self.parts[0]

    underflow_margin = as_floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.as_floats() + other.as_floats())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.as_floats() - other.as_floats())

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.as_floats() * other.as_floats())

    def reciprocal(self) -> Self:
        return type(self)(1 / self.as_floats())

    def rescaling(self) -> tuple[Self, Vector]:
        factor = self.as_floats().inverse_power()
        return type(self)(factor), factor.exponent() * -LN2


class Extended(Number):
    """The extended-exponent semiring: a mantissa times 2 to a whole double, which for 0 is -inf."""

    ZERO = (1.0, -math.inf)

    @classmethod
    def from_log(cls, log: Vector) -> Self:
        exponent = (log * (1 / LN2)).rounded()
        # The limits bind only where the logarithm is infinite, or too large to have a fraction.
        rest = (log - exponent * _LN2_HIGH - exponent * _LN2_LOW).at_least(-1).at_most(1)
        return cls(_exp(rest), exponent)

    def log(self) -> Vector:
        mantissa, exponent = self.parts
        return mantissa.log() + exponent * LN2

    def as_floats(self) -> Vector:
        mantissa, exponent = self.parts
        return mantissa * exponent.at_least(-1023).power_of_two()

    def __add__(self, other: Self) -> Self:
        largest = self.parts[1].at_least(other.parts[1])
        first, second = (
            mantissa * (exponent - largest).at_least(_NEGLIGIBLE).power_of_two()
            for mantissa, exponent in (self.parts, other.parts)
        )
        return type(self)(first + second, largest)

    def roughly_plus(self, other: Self) -> Self:
        return type(self)(self.parts[0], self.parts[1].at_least(other.parts[1]))

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.parts[0] * other.parts[0], self.parts[1] + other.parts[1])

    def reciprocal(self) -> Self:
        mantissa, exponent = self.parts
        is_zero = exponent.like(LOWEST).if_above
        return type(self)(is_zero(exponent, 1, 1 / mantissa), is_zero(exponent, 0, exponent * -1))

    def rescaling(self) -> tuple[Self, Vector]:
        exponent = self.parts[1].at_least(LOWEST)
        return type(self)(exponent.like(1), exponent * -1), exponent * LN2

    def normalised(self) -> Self:
        mantissa, exponent = self.parts
        return type(self)(mantissa.mantissa(), exponent + mantissa.exponent())


class MaxPlus(Number):
    """The max-plus semiring: the log weight of the best single path."""

    ZERO = (-math.inf,)

    @classmethod
    def from_log(cls, log: Vector) -> Self:
        return cls(log)

    def log(self) -> Vector:
        return self.parts[0]

    def __add__(self, other: Self) -> Self:
        return type(self)(self.log().at_least(other.log()))

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.log() + other.log())

    def rescaling(self) -> tuple[Self, Vector]:
        level = self.log().at_least(LOWEST)
        return type(self)(level * -1), level
