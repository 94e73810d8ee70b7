"""Vectors of doubles as LLVM values, written with Python's operators.

Nothing here computes. Each operation appends instructions to the kernel being compiled, and LLVM
maps them onto whatever vector registers the processor has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
FUSABLE = ("contract",)
FRACTION_BITS, EXPONENT_BIAS = 52, 1023
FRACTION, EXPONENT = (1 << FRACTION_BITS) - 1, 2047 << FRACTION_BITS
WHOLE = 2.0**FRACTION_BITS + EXPONENT_BIAS
"""Added to a whole number, it leaves an exponent in the low bits, to be shifted into place."""

Operand: TypeAlias = "Vector | float"


@dataclass(frozen=True)
class Vector:
    """Several doubles, one per lane."""

    builder: Any
    value: Any

    @classmethod
    def filled(cls, builder: Any, scalar: Any, lanes: int) -> "Vector":
        blank = ir.VectorType(DOUBLE, lanes)(None)
        first = builder.insert_element(blank, scalar, INT32(0))
        return cls(builder, builder.shuffle_vector(first, blank, ir.VectorType(INT32, lanes)(None)))

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    def like(self, other: Operand) -> "Vector":
        if isinstance(other, Vector):
            return other
        return Vector(self.builder, self.value.type([float(other)] * self.lanes))

    def _apply(self, instruction: Any, other: Operand) -> "Vector":
        return Vector(self.builder, instruction(self.value, self.like(other).value, flags=FUSABLE))

    def __add__(self, other: Operand) -> "Vector":
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: Operand) -> "Vector":
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: Operand) -> "Vector":
        return self._apply(self.builder.fmul, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other)._apply(self.builder.fdiv, self)

    def if_above(self, other: Operand, then: Operand, otherwise: Operand) -> "Vector":
        """`then` in the lanes where this exceeds `other`; `otherwise` elsewhere, and for NaN."""
        above = self.builder.fcmp_ordered(">", self.value, self.like(other).value)
        chosen = self.builder.select(above, self.like(then).value, self.like(otherwise).value)
        return Vector(self.builder, chosen)

    def if_number(self, then: "Vector", otherwise: "Vector") -> "Vector":
        """`then` in the lanes where this is not NaN."""
        ordered = self.builder.fcmp_ordered("ord", self.value, self.value)
        return Vector(self.builder, self.builder.select(ordered, then.value, otherwise.value))

    def at_least(self, other: Operand) -> "Vector":
        """The larger of the two; `other` where either is NaN."""
        return self.if_above(other, self, other)

    def at_most(self, other: Operand) -> "Vector":
        """The smaller of the two; `other` where either is NaN."""
        return self.like(other).if_above(self, self, other)

    def _intrinsic(self, name: str, result: Any, *before: Any) -> Any:
        signature = ir.FunctionType(result, [value.type for value in (*before, self.value)])
        name = f"llvm.{name}.v{self.lanes}f64"
        function = self.builder.module.declare_intrinsic(name, fnty=signature)
        flags = ("reassoc",) if "reduce" in name else ()
        return self.builder.call(function, [*before, self.value], fastmath=flags)

    def plus_by_multiplying(self, other: "Vector") -> "Vector":
        """The same sum, as a multiply-add by 1."""
        module = self.builder.module
        if (cell := module.globals.get("markovia_one")) is None:
            cell = ir.GlobalVariable(module, DOUBLE, "markovia_one")
            cell.initializer, cell.linkage = DOUBLE(1), "weak"  # So that LLVM cannot fold it away.
        one = Vector.filled(self.builder, self.builder.load(cell), self.lanes)
        total = other._intrinsic("fmuladd", self.value.type, self.value, one.value)
        return Vector(self.builder, total)

    def rounded(self) -> "Vector":
        return Vector(self.builder, self._intrinsic("rint", self.value.type))

    def log(self) -> "Vector":
        return Vector(self.builder, self._intrinsic("log", self.value.type))

    def sum(self) -> Any:
        return self._intrinsic("vector.reduce.fadd", DOUBLE, DOUBLE(-0.0))

    def _with_bits(self, instruction: Any, constant: int) -> "Vector":
        integers = ir.VectorType(INT64, self.lanes)
        bits = self.builder.bitcast(self.value, integers)
        changed = instruction(bits, integers([constant] * self.lanes))
        return Vector(self.builder, self.builder.bitcast(changed, self.value.type))

    def as_integers(self) -> "Vector":
        """Lanes whose bits are these whole numbers, from 0 to 2**52."""
        return (self + 2.0**FRACTION_BITS)._with_bits(self.builder.and_, FRACTION)

    def inverse_power(self) -> "Vector":
        """The power of two that scales these positive numbers into [2, 4)."""
        return self._with_bits(self.builder.and_, EXPONENT)._with_bits(self.builder.xor, EXPONENT)

    def shuffled(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """These lanes, counting on into `other`'s."""
        mask = ir.VectorType(INT32, len(lanes))(list(lanes))
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))

    def power_of_two(self) -> "Vector":
        """2 to these whole numbers, from -1023 (which gives 0) to 1023."""
        return (self + WHOLE).as_exponent()

    def as_exponent(self) -> "Vector":
        """`power_of_two`, of numbers to which `WHOLE` has been added."""
        return self._with_bits(self.builder.shl, FRACTION_BITS)

    def exponent(self) -> "Vector":
        """The whole part of log2 of these positive numbers."""
        biased = self._with_bits(self.builder.lshr, FRACTION_BITS)
        shifted = biased._with_bits(
            self.builder.or_, EXPONENT_BIAS + FRACTION_BITS << FRACTION_BITS
        )
        return shifted - WHOLE

    def mantissa(self) -> "Vector":
        """These positive numbers scaled by a power of two into [1, 2)."""
        fraction = self._with_bits(self.builder.and_, FRACTION)
        return fraction._with_bits(self.builder.or_, EXPONENT_BIAS << FRACTION_BITS)
