"""The vector operations that kernels are written in.

The first argument of each sets the semiring and the number of lanes. Numbers are kept in
*planes*, arrays (parts, rows, columns) with one plane for each part of the semiring's numbers; a
load takes consecutive columns of one row. Ordinary floats are `Scaled` numbers, and their arrays
may leave out the leading axes.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from markovia.core.jit import IS_INTERPRETED
from markovia.engine.cpu.simd.intrinsics import N, NumberType, emitted, vector_type
from markovia.engine.cpu.simd.semirings import Extended, MaxPlus, Number, Scaled
from markovia.engine.cpu.simd.vectors import INT32, INT64, Memory

WIDTH = 64 if IS_INTERPRETED else 8
"""The lanes in a full vector, and so in each NumPy call where kernels are not compiled. Every
plane has a multiple of this many columns."""
MAX_LANES = 2 * WIDTH
"""The most lanes in a block."""
VECTOR = vector_type(Scaled, WIDTH)
"""The type of a full vector of ordinary floats."""
ONE_SCALED, ONE_EXTENDED, ONE_MAX_PLUS = (
    vector_type(kind, 1) for kind in (Scaled, Extended, MaxPlus)
)
"""The types of one lane, for loops that take a row at a time."""

# Decorators of operations, by what they return: the first argument's type, floats, or nothing.
same = emitted(lambda first: first)
floats = emitted(lambda first: NumberType(Scaled, first.lanes))
void = emitted(lambda _: types.none)


@same
def zero(dtype: N) -> N:
    return type(dtype)(*map(dtype.parts[0].like, dtype.ZERO))


@floats
def fill(dtype: Number, value: Any) -> Scaled:
    """One float in every lane."""
    return Scaled(dtype.parts[0].filled(value))


@same
def load(dtype: N, planes: Memory, row: Any, column: Any) -> N:
    """From planes (parts, rows, columns), or from (parts, rows) that hold for every column."""
    constant = len(planes.shape) == 2
    index = (row,) if constant else (row, column)
    addresses = (planes.address(part, *index) for part in range(len(dtype.parts)))
    return type(dtype)(*(planes.read(at, dtype.parts[0].lanes, constant) for at in addresses))


@void
def store(number: Number, planes: Memory, row: Any, column: Any) -> None:
    for index, part in enumerate(number.parts):
        planes.write(planes.address(index, row, column), part)


@void
def store_integers(number: Scaled, integers: Memory, row: Any, column: Any) -> None:
    """Floats that are whole and at least 0, into an array of 64-bit integers."""
    integers.write(integers.address(row, column), number.as_floats().as_integers())


@floats
def load_floats(dtype: Number, array: Memory, row: Any, column: Any) -> Scaled:
    return Scaled(array.read(array.address(row, column), dtype.parts[0].lanes))


@same
def from_log(dtype: N, log: Scaled) -> N:
    return type(dtype).from_log(log.as_floats())


@floats
def to_log(number: Number) -> Scaled:
    return Scaled(number.log())


@floats
def to_floats(number: Number) -> Scaled:
    return Scaled(number.as_floats())


@same
def times_floats(number: N, factor: Scaled) -> N:
    """The product with ordinary floats, for a result that is only ever multiplied."""
    return type(number)(number.parts[0] * factor.as_floats(), *number.parts[1:])


@same
def reciprocal(number: N) -> N:
    return number.reciprocal()


@same
def rough_sum(first: N, second: N) -> N:
    return first.roughly_plus(second)


@same
def normalised(number: N) -> N:
    return number.normalised()


@emitted(lambda first: types.Tuple((first, NumberType(Scaled, first.lanes))))
def rescaling(number: N) -> tuple[N, Scaled]:
    factor, log = number.rescaling()
    return factor, Scaled(log)


@floats
def underflow_margin(number: Number, least: Scaled) -> Scaled:
    """The smaller of `least` and the number's distance from underflow."""
    return Scaled(number.underflow_margin().at_most(least.as_floats()))


@same
def larger(first: Scaled, second: Scaled) -> Scaled:
    return Scaled(first.as_floats().at_least(second.as_floats()))


@same
def if_above(then: N, first: Scaled, second: Scaled, otherwise: N) -> N:
    """`then` in the lanes where `first > second`, else `otherwise`."""
    pairs = zip(then.parts, otherwise.parts, strict=True)
    return type(then)(*(first.as_floats().if_above(second.as_floats(), *pair) for pair in pairs))


@same
def if_number(then: Scaled, tested: Scaled, otherwise: Scaled) -> Scaled:
    """`then` in the lanes where `tested` is not NaN, else `otherwise`."""
    return Scaled(tested.as_floats().if_number(then.as_floats(), otherwise.as_floats()))


@emitted(lambda _: types.int64)
def lane_count(dtype: Number) -> Any:
    return dtype.parts[0].lanes


@emitted(lambda _: types.float64)
def lane_sum(number: Scaled) -> Any:
    return number.as_floats().sum()


@emitted(lambda _: types.boolean)
def any_below(number: Scaled, limit: Any) -> Any:
    return number.as_floats().any_below(limit)


def _swap_float_mode(builder: Any, change: Any) -> Any:
    if IS_INTERPRETED or platform.machine().lower() not in ("x86_64", "amd64"):
        return 0
    cell = cgutils.alloca_once(builder, INT32)
    pointer = builder.bitcast(cell, cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type])
    declare = builder.module.declare_intrinsic
    builder.call(declare("llvm.x86.sse.stmxcsr", fnty=signature), [pointer])
    previous = builder.load(cell)
    builder.store(change(previous), cell)
    builder.call(declare("llvm.x86.sse.ldmxcsr", fnty=signature), [pointer])
    return builder.zext(previous, INT64)


@emitted(lambda _: types.int64)
def flush_denormals(dtype: Number) -> Any:
    """Treat what is below 2e-308 as 0, since x86 can take a hundred times longer over it."""
    builder = dtype.parts[0].builder
    return _swap_float_mode(builder, lambda mode: builder.or_(mode, INT32(0x8040)))


@void
def restore_denormals(dtype: Number, mode: Any) -> None:
    builder = dtype.parts[0].builder
    _swap_float_mode(builder, lambda _: builder.trunc(mode, INT32))


@emitted(lambda array: array.dtype)
def get(array: Memory, row: Any, column: Any) -> Any:
    """One entry, without the test for a negative index that Numba's own indexing pays for."""
    return array.get(array.address(row, column))


@void
def put(array: Memory, row: Any, column: Any, value: Any) -> None:
    array.put(array.address(row, column), value)
