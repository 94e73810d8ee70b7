"""What lets a Numba kernel hold `Number`s in variables and call Python functions of them."""

import inspect
import operator
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.imputils import lower_constant

from markovia.core.jit import IS_INTERPRETED, Function
from markovia.engine.cpu.simd.interpreted import ArrayMemory, ArrayVector
from markovia.engine.cpu.simd.semirings import Number
from markovia.engine.cpu.simd.vectors import DOUBLE, Memory, Vector, as_index

N = TypeVar("N", bound=Number)


class NumberType(types.Type):  # type: ignore[misc]
    """Numba's name for a `Number` with so many lanes."""

    def __init__(self, semiring: type[Number], lanes: int) -> None:
        self.semiring, self.lanes = semiring, lanes
        super().__init__(f"{semiring.__name__}x{lanes}")


@extending.register_model(NumberType)
class _NumberModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, number: NumberType) -> None:
        layout = ir.ArrayType(ir.VectorType(DOUBLE, number.lanes), len(number.semiring.ZERO))
        super().__init__(manager, number, layout)


class VectorType:
    """Tells a kernel which semiring to use, and on how many lanes.

    It is an argument or a global. Inside the kernel it is a number of that type, with no value.
    """

    def __init__(self, semiring: type[Number], lanes: int) -> None:
        self.semiring, self.lanes, self.parts = semiring, lanes, len(semiring.ZERO)
        self._numba_type_ = NumberType(semiring, lanes)


vector_type = cast(Callable[[type[Number], int], VectorType], cache(VectorType))


@extending.unbox(NumberType)  # type: ignore[untyped-decorator]
def _unbox_type(number: NumberType, _: Any, unboxer: Any) -> Any:
    return extending.NativeValue(unboxer.context.get_constant_null(number))


@lower_constant(NumberType)  # type: ignore[untyped-decorator]
def _global_type(context: Any, builder: Any, number: NumberType, _: Any) -> Any:
    return context.get_constant_null(number)


def _lift(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, NumberType):
        return kind.semiring(
            *(Vector(builder, part) for part in cgutils.unpack_tuple(builder, value))
        )
    if isinstance(kind, types.Array):
        assert kind.layout in "CF"
        array = context.make_array(kind)(context, builder, value)
        shape = cgutils.unpack_tuple(builder, array.shape)
        return Memory(builder, array.data, shape, kind.layout == "F")
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return tuple(_lift(context, builder, *item) for item in items)
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return None if isinstance(kind, types.NoneType) else value


def _lower(context: Any, builder: Any, kind: Any, result: Any) -> Any:
    if isinstance(result, Number):
        return cgutils.pack_array(builder, [part.value for part in result.parts])
    if isinstance(result, tuple):
        items = [_lower(context, builder, *item) for item in zip(kind, result, strict=True)]
        return context.make_tuple(builder, kind, items)
    return context.get_dummy_value() if result is None else as_index(result)


def _interpreted(value: Any) -> Any:
    """What `_lift` would make of an argument."""
    if type(value) is np.ndarray:
        return ArrayMemory(None, value.reshape(-1), value.shape)
    if type(value) is VectorType:
        return value.semiring(*[ArrayVector(np.empty(value.lanes))] * value.parts)
    return value


def _generator(function: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if any(isinstance(kind, NumberType) for kind in signature.args):
            # Loops over vectors are short. Unrolled, they are no faster, and slow to compile.
            builder.function.attributes.add("optsize")
        lifted = [_lift(context, builder, *a) for a in zip(signature.args, values, strict=True)]
        return _lower(context, builder, signature.return_type, function(*lifted))

    return generate


def emitted(result: Callable[[Any], Any]) -> Callable[[Function], Callable[..., Any]]:
    """Let kernels call a function of `Number`s and `Memory`; it is expanded where it is called.

    `result` gives the Numba type of its result from that of its first argument.
    """

    def decorate(function: Function) -> Callable[..., Any]:
        if IS_INTERPRETED:
            return lambda *arguments: function(*map(_interpreted, arguments))

        @wraps(function)
        def typed(_: Any, *arguments: Any) -> Any:
            return result(arguments[0])(*arguments), _generator(function)

        signature = inspect.signature(function)
        context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_ONLY)
        parameters = [context, *signature.parameters.values()]
        typed.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return cast(Callable[..., Any], extending.intrinsic(typed))

    return decorate


def _operator_typer(_: Any) -> Any:
    return lambda a, b: a if isinstance(a, NumberType) and a == b else None


for _operation in (operator.add, operator.sub, operator.mul):
    extending.type_callable(_operation)(_operator_typer)
    extending.lower_builtin(_operation, NumberType, NumberType)(_generator(_operation))
