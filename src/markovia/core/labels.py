"""Names of states and symbols, and the way from names to positions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from markovia.core.errors import UnknownNameError, plain
from markovia.core.types import Array, Bools, Ints, Label

if TYPE_CHECKING:  # It is imported where it is used, since a command's help loads no Numba.
    from markovia.core.packed_text import PackedText, TextIndex

MISSING = -1
UNKNOWN = -2


def is_missing(values: Array) -> Bools:
    """Which entries are NaN or None."""
    if values.dtype.kind != "O":
        return np.asarray(values != values)
    try:
        return np.asarray((values != values) | np.equal(values, np.array(None)), dtype=bool)
    except TypeError:
        return np.asarray(np.frompyfunc(_is_absent, 1, 1)(values), dtype=bool)


def is_absent_type(kind: type) -> bool:
    """Whether this is the type of None, or of pandas' NA, which has no truth value."""
    return kind.__name__ in ("NoneType", "NAType")


def _is_absent(value: Any) -> bool:
    return is_absent_type(type(value)) or value != value


@contextmanager
def _hashing() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise ValueError(f"a state or symbol must be a single value ({error})") from None


def row_names(table: Any) -> tuple[Any, ...] | None:
    """The index of a pandas series or frame, unless it only counts the rows."""
    if not hasattr(table, "iloc") or type(table.index).__name__ == "RangeIndex":
        return None
    return tuple(map(plain, table.index))


def aligned(table: Any, other: Any) -> Any:
    """A pandas series or frame in the order of another, along each axis whose names they share."""
    if hasattr(table, "iloc") and hasattr(other, "iloc"):
        for axis, (own, wanted) in enumerate(zip(table.axes, other.axes, strict=False)):
            if own.is_unique and set(own) == set(wanted):
                table = table.reindex(wanted, axis=axis)
    return table


class Labels(tuple[Any, ...]):
    """A tuple of distinct names, with lookup in both directions."""

    @classmethod
    def of(cls, labels: Iterable[Label] | None, count: int, noun: str) -> Self:
        """`count` checked labels: 0, 1, ... where none are given."""
        if labels is None:
            return cls(range(count))
        # A set has no order in which to match the rows.
        if not isinstance(labels, Iterable) or isinstance(labels, set | frozenset):
            raise ValueError(f"{noun}s must be a list of names, not {labels!r:.60}")
        checked = labels if isinstance(labels, cls) else cls(map(plain, labels))
        if len(checked) != count:
            raise ValueError(f"{len(checked)} {noun}s are named, but the model has {count}")
        if checked is not labels:
            if len(checked._positions) < count:
                repeated = Counter(checked).most_common(1)[0][0]
                raise ValueError(f"the {noun} {repeated!r} is named twice")
            if any(map(_is_absent, checked)):
                raise ValueError(f"None and NaN mean 'missing', and cannot name a {noun}")
        return checked

    @classmethod
    def seen_in(cls, values: Array) -> Self:
        """The distinct values that are not missing, in sorted order."""
        with _hashing():
            distinct = set((values if values.dtype.kind == "O" else np.unique(values)).tolist())
        present = [plain(value) for value in distinct if not _is_absent(value)]
        # Whole numbers turn into floats as soon as one of them is missing.
        if all(isinstance(value, float) and value.is_integer() for value in present):
            present = [int(value) for value in present]
        try:
            return cls(sorted(present))
        except TypeError:
            return cls(sorted(present, key=repr))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        with _hashing():
            return {label: position for position, label in enumerate(self)}

    @cached_property
    def are_positions(self) -> bool:
        """Whether the labels are 0, 1, ... in order."""
        return all(type(label) is int and label == at for at, label in enumerate(self))

    @cached_property
    def array(self) -> Array:
        """The labels as a one-dimensional array, of their own type where they share one."""
        kinds = set(map(type, self))
        is_uniform = len(kinds) == 1 and kinds <= {int, float, str, bool}
        array = np.array(self) if is_uniform else np.fromiter(self, dtype=object, count=len(self))
        array.setflags(write=False)
        return array

    def position(self, label: Label, noun: str) -> int:
        """Where one label stands."""
        try:
            return self._positions[label]
        except (KeyError, TypeError):
            raise UnknownNameError(noun, label, self) from None

    def take(self, positions: Ints) -> Array:
        """The labels at these positions."""
        return positions if self.are_positions else self.array.take(positions)

    def codes(self, values: Array) -> Ints:
        """The position of each value: `MISSING` for NaN and None, `UNKNOWN` for any other."""
        if values.dtype == "=U1":
            points = {ord(k or "\0"): at for k, at in self._positions.items() if _is_character(k)}
            return _look_up(values.view(np.uint32), points)
        if values.dtype.kind == "U" and values.itemsize and is_worth_packing(len(values)):
            from markovia.core.packed_text import PackedText

            return self.text_codes(PackedText.from_fixed_width(values), len(values), values.dtype)
        if values.dtype.kind in "iub":
            return _look_up(values, self._positions)
        if values.dtype.kind == "f" and len(values):
            # Whole numbers turn into floats as soon as one of them is missing.
            filled = np.fmax(values, low := np.fmin.reduce(values))
            if -(2**53) < float(low) <= float(filled.max()) < 2**53:
                whole = filled.astype(np.int64)
                if (whole == filled).all():
                    raised = _look_up(whole, self._positions) - MISSING
                    return np.asarray(raised * (values == values) + MISSING)
            distinct, inverse = np.unique(values, return_inverse=True)
            return self.codes(distinct.astype(object))[inverse]
        return self.item_codes(values.tolist())

    def item_codes(self, items: list[Any]) -> Ints:
        """`codes`, of Python objects."""
        if is_worth_packing(len(items)):
            from markovia.core.packed_text import PackedText

            if text := PackedText.from_items(items):
                return self.text_codes(text, len(items))
        if len(self) <= 256 and len(items) > 1:
            with suppress(KeyError, TypeError):  # Twice as fast, if all are known.
                positions = bytes(itemgetter(*items)(self._positions))
                return np.frombuffer(positions, np.uint8).astype(np.int64)
        looked_up = map(self._positions.get, items, repeat(UNKNOWN))
        with _hashing():
            codes = np.fromiter(looked_up, np.int64, len(items))
        unmatched = np.flatnonzero(codes == UNKNOWN)
        others = np.fromiter(map(items.__getitem__, unmatched.tolist()), object, len(unmatched))
        codes[unmatched[is_missing(others)]] = MISSING
        return codes

    def text_codes(self, text: "PackedText", count: int, dtype: Any = None) -> Ints:
        """`codes`, of `count` strings in UTF-8, or in a NumPy `dtype`."""
        if dtype not in self._indices:
            from markovia.core.packed_text import TextIndex

            strings = {key: at for key, at in self._positions.items() if isinstance(key, str)}
            self._indices[dtype] = TextIndex(strings, dtype)
        return self._indices[dtype].find(text, count, UNKNOWN)

    @cached_property
    def _indices(self) -> dict[Any, "TextIndex"]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self),)  # Without the tables, which are made again when needed.


def is_worth_packing(count: int) -> bool:
    """Whether so many strings are looked up faster as `PackedText` than in a dictionary."""
    if count < 64:
        return False
    from markovia.core.jit import IS_INTERPRETED

    return not IS_INTERPRETED


def _is_character(label: Any) -> bool:
    return isinstance(label, str) and len(label) <= 1  # NumPy stores an empty string as a null.


def _look_up(integers: Array, positions: dict[Any, int]) -> Ints:
    low, high = (int(integers.min()), int(integers.max())) if len(integers) else (0, 0)
    if high - low <= len(integers) and high < 2**63:
        candidates, inverse = range(low, high + 1), np.subtract(integers, low, dtype=np.int64)
    else:
        distinct, inverse = np.unique(integers, return_inverse=True)
        candidates = distinct.tolist()
    table = np.array([positions.get(value, UNKNOWN) for value in candidates], dtype=np.int64)
    return table.take(inverse)
