"""The vector operations that kernels are written in.

The first argument of each sets the arithmetic and the number of lanes. Numbers are kept in
*planes*, arrays (parts, rows, columns) with one plane for each part of the arithmetic; a load
takes consecutive columns of one row. Ordinary floats are `Scaled` numbers, and their arrays may
leave out the leading axes.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from markovia.engine.cpu.simd.intrinsics import Memory, N, NumberType, emitted, form
from markovia.engine.cpu.simd.semirings import Number, Scaled
from markovia.engine.cpu.simd.vectors import INT32, INT64, Vector

WIDTH = 8
"""The lanes in a full vector. Every plane has a multiple of this many columns."""
VECTOR = form(Scaled, WIDTH)
"""The form of a full vector of ordinary floats."""

same = emitted(lambda first: first)
floats = emitted(lambda first: NumberType(Scaled, first.lanes))
scalar = emitted(lambda _: types.float64)
action = emitted(lambda _: types.none)


@same
def zero(form: N) -> N:
    return type(form)(*map(form.parts[0].like, form.ZERO))


@floats
def fill(form: Number, value: Any) -> Scaled:
    """One float in every lane."""
    first = form.parts[0]
    return Scaled(Vector.filled(first.builder, value, first.lanes))


@same
def load(form: N, planes: Memory, row: Any, column: Any) -> N:
    """From planes (parts, rows, columns), or from (parts, rows) that hold for every column."""
    constant = len(planes.shape) == 2
    index = (row,) if constant else (row, column)
    places = (planes.address(part, *index) for part in range(len(form.parts)))
    return type(form)(*(planes.read(at, form.parts[0].lanes, constant) for at in places))


@action
def store(number: Number, planes: Memory, row: Any, column: Any) -> None:
    for index, part in enumerate(number.parts):
        planes.write(planes.address(*(index, row, column)[-len(planes.shape) :]), part)


@action
def store_whole(number: Scaled, integers: Memory, row: Any, column: Any) -> None:
    """Floats that are whole and at least 0, into an array of 64-bit integers."""
    address = integers.address(*(row, column)[-len(integers.shape) :])
    integers.write(address, number.plain().as_integers())


@floats
def load_floats(form: Number, array: Memory, row: Any, column: Any) -> Scaled:
    address = array.address(*(row, column)[-len(array.shape) :])
    return Scaled(array.read(address, form.parts[0].lanes))


@same
def from_log(form: N, log: Scaled) -> N:
    return type(form).from_log(log.plain())


@floats
def to_log(number: Number) -> Scaled:
    return Scaled(number.log())


@floats
def to_floats(number: Number) -> Scaled:
    return Scaled(number.plain())


@same
def times_floats(number: N, factor: Scaled) -> N:
    """The product with ordinary floats, for a result that is only ever multiplied."""
    return type(number)(number.parts[0] * factor.plain(), *number.parts[1:])


@same
def reciprocal(number: N) -> N:
    return number.reciprocal()


@same
def rough_sum(first: N, second: N) -> N:
    return first.roughly_plus(second)


@same
def tidied(number: N) -> N:
    return number.tidied()


@emitted(lambda first: types.Tuple((first, NumberType(Scaled, first.lanes))))
def gauge(number: N) -> tuple[N, Scaled]:
    factor, log = number.gauge()
    return factor, Scaled(log)


@floats
def headroom(number: Number, least: Scaled) -> Scaled:
    """The smaller of `least` and the number's distance from underflow."""
    return Scaled(number.headroom().at_most(least.plain()))


@same
def larger(first: Scaled, second: Scaled) -> Scaled:
    return Scaled(first.plain().at_least(second.plain()))


@same
def if_above(then: N, first: Scaled, second: Scaled, otherwise: N) -> N:
    """`then` in the lanes where `first > second`, else `otherwise`."""
    pairs = zip(then.parts, otherwise.parts, strict=True)
    return type(then)(*(first.plain().if_above(second.plain(), *pair) for pair in pairs))


@same
def if_number(then: Scaled, tested: Scaled, otherwise: Scaled) -> Scaled:
    """`then` in the lanes where `tested` is not NaN, else `otherwise`."""
    return Scaled(tested.plain().if_number(then.plain(), otherwise.plain()))


@emitted(lambda _: types.int64)
def lane_count(form: Number) -> Any:
    return INT64(form.parts[0].lanes)


@scalar
def lane_sum(number: Scaled) -> Any:
    return number.plain().sum()


@emitted(lambda _: types.boolean)
def any_below(number: Scaled, limit: Any) -> Any:
    vector = number.plain()
    limits = Vector.filled(vector.builder, limit, vector.lanes)
    below = vector.builder.fcmp_ordered("<", vector.value, limits.value)
    return cgutils.is_not_null(
        vector.builder, vector.builder.bitcast(below, ir.IntType(vector.lanes))
    )


def _swap_float_mode(builder: Any, change: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return INT64(0)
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
def flush_denormals(form: Number) -> Any:
    """Treat what is below 2e-308 as 0, since x86 can take a hundred times longer over it."""
    builder = form.parts[0].builder
    return _swap_float_mode(builder, lambda mode: builder.or_(mode, INT32(0x8040)))


@action
def restore_denormals(form: Number, mode: Any) -> None:
    builder = form.parts[0].builder
    _swap_float_mode(builder, lambda _: builder.trunc(mode, INT32))


@emitted(lambda array: array.dtype)
def get(array: Memory, row: Any, column: Any) -> Any:
    """One entry, without the test for a negative index that Numba's own indexing pays for."""
    return array.builder.load(array.address(*(row, column)[-len(array.shape) :]))


@action
def put(array: Memory, row: Any, column: Any, value: Any) -> None:
    array.builder.store(value, array.address(*(row, column)[-len(array.shape) :]))
