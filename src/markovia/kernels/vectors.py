"""Vectors of doubles as LLVM values, written with Python's operators.

Nothing here computes. Each operation appends instructions to the kernel being compiled, and LLVM
maps them onto whatever vector registers the processor has.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
FUSABLE = ("contract",)
FRACTION_BITS, EXPONENT_BIAS = 52, 1023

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
        return self.builder.call(function, [*before, self.value], fastmath=("reassoc",))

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

    def power_of_two(self) -> "Vector":
        """2 to these whole numbers, from -1023 (which gives 0) to 1023."""
        # Adding 2**52 leaves a whole number in the low bits, ready to be shifted into place.
        biased = self + (2.0**FRACTION_BITS + EXPONENT_BIAS)
        return biased._with_bits(self.builder.shl, FRACTION_BITS)

    def exponent(self) -> "Vector":
        """The whole part of log2 of these positive numbers."""
        biased = self._with_bits(self.builder.lshr, FRACTION_BITS)
        shifted = biased._with_bits(
            self.builder.or_, EXPONENT_BIAS + FRACTION_BITS << FRACTION_BITS
        )
        return shifted - (2.0**FRACTION_BITS + EXPONENT_BIAS)

    def mantissa(self) -> "Vector":
        """These positive numbers scaled by a power of two into [1, 2)."""
        fraction = self._with_bits(self.builder.and_, (1 << FRACTION_BITS) - 1)
        return fraction._with_bits(self.builder.or_, EXPONENT_BIAS << FRACTION_BITS)
