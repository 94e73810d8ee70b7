"""`vectors` in NumPy, for the kernels outside the engine that run under `NUMBA_DISABLE_JIT`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from markovia.engine.cpu.simd.vectors import Memory, Operand, Vector

_UFUNCS: dict[str, Any] = {
    "fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide,
    "and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor,
    "shl": np.left_shift, "lshr": np.right_shift,
}  # fmt: skip


def _value(operand: Operand) -> Any:
    return operand.value if isinstance(operand, Vector) else operand


class ArrayVector(Vector):
    """A vector whose value is a NumPy array."""

    def __init__(self, value: Any) -> None:
        self.builder, self.value = None, value

    @property
    def lanes(self) -> int:
        return len(self.value)

    def like(self, other: Operand, lanes: int = 0) -> Vector:
        return ArrayVector(np.full(lanes or self.lanes, _value(other), np.float64))

    def filled(self, scalar: Any) -> Vector:
        return self.like(scalar)

    def _apply(self, instruction: str, other: Operand) -> Vector:
        return ArrayVector(_UFUNCS[instruction](self.value, _value(other)))

    def _with_bits(self, instruction: str, constant: int) -> Vector:
        bits = _UFUNCS[instruction](self.value.view(np.uint64), constant)
        return ArrayVector(bits.view(np.float64))

    def if_above(self, other: Operand, then: Operand, otherwise: Operand) -> Vector:
        chosen = np.where(self.value > _value(other), _value(then), _value(otherwise))
        return ArrayVector(chosen.astype(np.float64, copy=False))

    def if_number(self, then: Vector, otherwise: Vector) -> Vector:
        return ArrayVector(np.where(np.isnan(self.value), otherwise.value, then.value))

    def any_below(self, limit: Any) -> Any:
        return (self.value < limit).any()

    def rounded(self) -> Vector:
        return ArrayVector(np.rint(self.value))

    def log(self) -> Vector:
        return ArrayVector(np.log(self.value))

    def sum(self) -> Any:
        return self.value.sum()

    def shuffled(self, other: Vector, lanes: Sequence[int]) -> Vector:
        return ArrayVector(np.concatenate((self.value, other.value)).take(lanes))


class ArrayMemory(Memory):
    """An array whose `data` is a flat view of it, and whose addresses are indices into that."""

    def address(self, *indices: Any) -> Any:
        offset, axes = 0, len(self.shape)
        for size, index in zip(self.shape[-len(indices) :], indices[-axes:], strict=True):
            offset = offset * size + index
        return offset

    def plus(self, index: Any, offset: Any, limit: Any = None) -> Any:
        return index + offset if limit is None else min(index + offset, limit)

    def get(self, address: Any) -> Any:
        return self.data[address]

    def put(self, address: Any, scalar: Any) -> None:
        self.data[address] = scalar

    def read(self, address: Any, lanes: int, repeat: bool = False) -> Vector:
        entries = self.data[address : address + (1 if repeat else lanes)]
        return ArrayVector(entries.repeat(lanes if repeat else 1))

    def write(self, address: Any, vector: Vector) -> None:
        self.data.view(np.float64)[address : address + vector.lanes] = vector.value

    def prefetch(self, address: Any) -> None:
        pass

    def for_range(self, first: Any, stop: Any, step: int, body: Callable[[Any], None]) -> None:
        for index in range(first, stop, step):
            body(index)

    def for_column_runs(self, longest: int, body: Callable[[Any, int], None]) -> None:
        for index in range(self.shape[-1]):
            body(index, 1)
