"""Vectors of doubles, and the arrays that they are loaded from, as LLVM values.

Nothing here computes. Each operation appends instructions to the kernel being compiled, and LLVM
maps them onto whatever vector registers the processor has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
FRACTION_BITS, EXPONENT_BIAS = 52, 1023
FRACTION, EXPONENT = (1 << FRACTION_BITS) - 1, 2047 << FRACTION_BITS
WHOLE = 2.0**FRACTION_BITS + EXPONENT_BIAS
"""Added to a whole number, it leaves an exponent in the low bits, to be shifted into place."""

Operand: TypeAlias = "Vector | float"


def _broadcast(builder: Any, scalar: Any, lanes: int) -> "Vector":
    blank = ir.VectorType(DOUBLE, lanes)(None)
    first = builder.insert_element(blank, scalar, INT32(0))
    return Vector(builder, builder.shuffle_vector(first, blank, ir.VectorType(INT32, lanes)(None)))


@dataclass(slots=True)
class Vector:
    """Several doubles, one per lane."""

    builder: Any
    value: Any

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    def like(self, other: Operand, lanes: int = 0) -> "Vector":
        """A vector as it is, or a constant in every lane: in as many as this has, by default."""
        if isinstance(other, Vector):
            return other
        return Vector(self.builder, ir.VectorType(DOUBLE, lanes or self.lanes)(float(other)))

    def filled(self, scalar: Any) -> "Vector":
        """One of the kernel's floats in every lane."""
        return _broadcast(self.builder, scalar, self.lanes)

    def _apply(self, instruction: str, other: Operand) -> "Vector":
        emit = getattr(self.builder, instruction)  # "contract" allows fused multiply-adds.
        return Vector(self.builder, emit(self.value, self.like(other).value, flags=("contract",)))

    def __add__(self, other: Operand) -> "Vector":
        return self._apply("fadd", other)

    def __sub__(self, other: Operand) -> "Vector":
        return self._apply("fsub", other)

    def __mul__(self, other: Operand) -> "Vector":
        return self._apply("fmul", other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other)._apply("fdiv", self)

    def if_above(self, other: Operand, then: Operand, otherwise: Operand) -> "Vector":
        """`then` in the lanes where this exceeds `other`; `otherwise` elsewhere, and for NaN."""
        above = self.builder.fcmp_ordered(">", self.value, self.like(other).value)
        chosen = self.builder.select(above, self.like(then).value, self.like(otherwise).value)
        return Vector(self.builder, chosen)

    def if_number(self, then: "Vector", otherwise: "Vector") -> "Vector":
        """`then` in the lanes where this is not NaN."""
        ordered = self.builder.fcmp_ordered("ord", self.value, self.value)
        return Vector(self.builder, self.builder.select(ordered, then.value, otherwise.value))

    def any_below(self, limit: Any) -> Any:
        below = self.builder.fcmp_ordered("<", self.value, self.filled(limit).value)
        bits = self.builder.bitcast(below, ir.IntType(self.lanes))
        return cgutils.is_not_null(self.builder, bits)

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
        one = self.filled(self.builder.load(cell))
        total = other._intrinsic("fmuladd", self.value.type, self.value, one.value)
        return Vector(self.builder, total)

    def rounded(self) -> "Vector":
        return Vector(self.builder, self._intrinsic("rint", self.value.type))

    def log(self) -> "Vector":
        return Vector(self.builder, self._intrinsic("log", self.value.type))

    def sum(self) -> Any:
        return self._intrinsic("vector.reduce.fadd", DOUBLE, DOUBLE(-0.0))

    def _with_bits(self, instruction: str, constant: int) -> "Vector":
        integers = ir.VectorType(INT64, self.lanes)
        bits = self.builder.bitcast(self.value, integers)
        changed = getattr(self.builder, instruction)(bits, integers([constant] * self.lanes))
        return Vector(self.builder, self.builder.bitcast(changed, self.value.type))

    def as_integers(self) -> "Vector":
        """Lanes whose bits are these whole numbers, from 0 to 2**52."""
        return (self + 2.0**FRACTION_BITS)._with_bits("and_", FRACTION)

    def inverse_power(self) -> "Vector":
        """The power of two that scales these positive numbers into [2, 4)."""
        return self._with_bits("and_", EXPONENT)._with_bits("xor", EXPONENT)

    def shuffled(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """These lanes, counting on into `other`'s."""
        mask = ir.VectorType(INT32, len(lanes))(list(lanes))
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))

    def power_of_two(self) -> "Vector":
        """2 to these whole numbers, from -1023 (which gives 0) to 1023."""
        return (self + WHOLE).as_exponent()

    def as_exponent(self) -> "Vector":
        """`power_of_two`, of numbers to which `WHOLE` has been added."""
        return self._with_bits("shl", FRACTION_BITS)

    def exponent(self) -> "Vector":
        """The whole part of log2 of these positive numbers."""
        biased = self._with_bits("lshr", FRACTION_BITS)
        return biased._with_bits("or_", EXPONENT_BIAS + FRACTION_BITS << FRACTION_BITS) - WHOLE

    def mantissa(self) -> "Vector":
        """These positive numbers scaled by a power of two into [1, 2)."""
        fraction = self._with_bits("and_", FRACTION)
        return fraction._with_bits("or_", EXPONENT_BIAS << FRACTION_BITS)


def as_index(number: Any) -> Any:
    return INT64(number) if isinstance(number, int) else number


@dataclass(slots=True)
class Memory:
    """A contiguous array, as the vector operations see it. No index is checked."""

    builder: Any
    data: Any
    shape: Sequence[Any]
    is_column_major: bool = False
    """If so, a vector cannot be read along a row, and it serves only one lane."""

    def address(self, *indices: Any) -> Any:
        """Of an entry. At the front, missing indices are 0 and extra ones are ignored."""
        offset, indices = INT64(0), ((0,) * len(self.shape) + indices)[-len(self.shape) :]
        axes = list(zip(self.shape, indices, strict=True))
        for size, index in reversed(axes) if self.is_column_major else axes:
            offset = self.plus(self.builder.mul(offset, as_index(size)), index)
        return self.builder.gep(self.data, [offset])

    def plus(self, index: Any, offset: Any, limit: Any = None) -> Any:
        """The sum of two indices, or `limit` if that is less."""
        total = self.builder.add(index, as_index(offset))
        if limit is None:
            return total
        return self.builder.select(self.builder.icmp_signed("<", total, limit), total, limit)

    def get(self, address: Any) -> Any:
        return self.builder.load(address)

    def put(self, address: Any, scalar: Any) -> None:
        self.builder.store(scalar, address)

    def read(self, address: Any, lanes: int, repeat: bool = False) -> Vector:
        """Consecutive entries, or with `repeat` the same one in every lane."""
        if repeat:
            return _broadcast(self.builder, self.get(address), lanes)
        pointer = self.builder.bitcast(address, ir.VectorType(DOUBLE, lanes).as_pointer())
        return Vector(self.builder, self.builder.load(pointer, align=8))

    def write(self, address: Any, vector: Vector) -> None:
        pointer = self.builder.bitcast(address, vector.value.type.as_pointer())
        self.builder.store(vector.value, pointer, align=8)

    def prefetch(self, address: Any) -> None:
        """Ask for what lies some cache lines after `address`, which may be past the end."""
        ahead = self.builder.bitcast(self.builder.gep(address, [INT64(64)]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [ahead.type, INT32, INT32, INT32])
        function = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        self.builder.call(function, [ahead, INT32(0), INT32(3), INT32(1)])

    def for_range(self, first: Any, stop: Any, step: int, body: Callable[[Any], None]) -> None:
        with cgutils.for_range_slice(self.builder, first, stop, INT64(step)) as (index, _):
            body(index)

    def for_column_runs(self, longest: int, body: Callable[[Any, int], None]) -> None:
        """Cover the columns with runs of `longest`, a power of two, and then of its halves."""
        builder, count = self.builder, self.shape[-1]
        stop = builder.and_(count, INT64(-longest))
        self.for_range(INT64(0), stop, longest, lambda index: body(index, longest))
        for size in (longest >> halvings for halvings in range(1, longest.bit_length())):
            with builder.if_then(cgutils.is_not_null(builder, builder.and_(count, INT64(size)))):
                body(builder.and_(count, INT64(-2 * size)), size)
