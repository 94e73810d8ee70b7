"""The saved form of a model's arguments: JSON that comes back exactly as it was.

An object with a "type" is a model or one of the few things that JSON lacks. A rectangular list of
numbers with decimal points is an array. Everything else stands for itself.
"""

import datetime
import inspect
import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

import markovia
from markovia.core.errors import UnknownNameError, plain
from markovia.core.types import Array
from markovia.core.value import Value

DEEPEST = 50
LARGEST_SIDE = 100_000_000
_RESERVED = ("type", "format", "reading")
_EXACT = {str, int, bool, type(None)}
_json = json.JSONEncoder(ensure_ascii=False).encode


def to_json(value: Any, depth: int = 0) -> str:
    """`value` as JSON text, indented for its depth, with a matrix's rows on lines of their own."""
    if depth > DEEPEST:
        raise ValueError(f"the model is nested more than {DEEPEST} levels deep")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return _json(value)
    if isinstance(value, np.ndarray) and _is_plain(value):
        return _rows(value, depth)
    if isinstance(value, list | tuple | range) and not _reads_as_array(value):
        return _items(value, depth)
    if isinstance(value, Mapping) and "type" not in value and set(map(type, value)) <= {str}:
        return write_fields(value, depth)
    return write_fields(fields_of(value, depth), depth)


class _Written(str):
    """JSON text that is ready."""


def write_fields(fields: Mapping[str, Any], depth: int) -> str:
    """A JSON object with a field on each line."""
    lines = (
        f"{_json(name)}: {item if type(item) is _Written else to_json(item, depth + 1)}"
        for name, item in fields.items()
    )
    return _block("{", lines, "}", depth) if fields else "{}"


def fields_of(value: Any, depth: int = 0) -> dict[str, Any]:
    """The fields of the object that stands for `value`."""
    if isinstance(value, Value):
        name = type(value).__name__
        if _model_type(name).__module__ != type(value).__module__:
            raise ValueError(f"two classes are called {name}; rename yours to save it")
        return {"type": name} | {_field(key): item for key, item in value.arguments().items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiubUO":
        if value.dtype.kind in "UO":
            values = _items(value.ravel().tolist(), depth + 1)
        else:
            values = _json(value.ravel().tolist()).replace("NaN", '"nan"')
            values = values.replace("-Infinity", '"-inf"').replace("Infinity", '"inf"')
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        return {"type": "array", "dtype": dtype, "shape": value.shape, "values": _Written(values)}
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        rows, columns = entries.row.tolist(), entries.col.tolist()
        fields = {"shape": entries.shape, "rows": rows, "columns": columns, "values": entries.data}
        return {"type": "sparse"} | fields
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": list(value), "values": list(value.values())}
    if isinstance(value, list | tuple):
        return {"type": "list", "values": _Written(_items(value, depth + 1))}
    if isinstance(value, float):
        return {"type": "number", "value": str(value)}
    if isinstance(value, datetime.date):
        kind = "datetime" if isinstance(value, datetime.datetime) else "date"
        return {"type": kind, "value": value.isoformat()}
    raise ValueError(f"a {type(value).__name__} has no saved form: {value!r:.60}")


def _field(argument: str) -> str:
    return f"argument {argument}" if argument in _RESERVED else argument


def _block(opening: str, lines: Iterable[str], closing: str, depth: int) -> str:
    margin = "\n" + "  " * depth
    return f"{opening}{margin}  " + f",{margin}  ".join(lines) + margin + closing


def _is_plain(array: Array) -> bool:
    return bool(
        array.dtype == np.float64 and array.ndim and array.size and np.isfinite(array).all()
    )


def _rows(array: Array, depth: int) -> str:
    text = _json(array.tolist())
    if array.ndim == 1:
        return text
    return _block("[", text[1:-1].replace("], [", "]\n[").split("\n"), "]", depth)


def _items(items: Any, depth: int) -> str:
    if set(map(type, items)) <= _EXACT:
        return _json(list(items))
    return _block("[", (to_json(item, depth + 1) for item in items), "]", depth)


def _reads_as_array(items: Any) -> bool:
    """Whether `items`, written as a JSON list, would be rectangular and hold only floats."""
    for _ in range(DEEPEST):
        kinds = set(map(type, items))
        if not kinds or all(issubclass(kind, float | np.floating) for kind in kinds):
            return bool(kinds)
        if not all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
            return False
        if len(set(map(len, items))) > 1:
            return False
        items = list(chain.from_iterable(items))
    return False


def from_json(form: Any, where: str = "", depth: int = 0) -> Any:
    """What parsed JSON stands for. `where` is its place in the file, for messages."""
    if depth > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} levels deep")
    if type(form) is list:
        return np.array(form) if _reads_as_array(form) else _read_items(form, where, depth)
    if type(form) is not dict:
        return form
    kind = form.get("type")
    if kind in markovia.__all__:  # Importing it first spares its parts a search of the package.
        getattr(markovia, kind)
    as_written = "values" if kind in ("list", "array") else None
    fields = {
        name: _read_items(item, where, depth + 1)
        if name == as_written and type(item) is list
        else from_json(item, f"{where}.{name}" if where else name, depth + 1)
        for name, item in form.items()
        if name != "type"
    }
    if "type" not in form:
        return fields
    try:
        return _build(str(kind), fields)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f'in "{where}": {error}' if where else str(error)) from error


def _read_items(form: list[Any], where: str, depth: int) -> list[Any]:
    if {list, dict}.isdisjoint(map(type, form)):
        return form
    return [from_json(item, f"{where}[{at}]", depth + 1) for at, item in enumerate(form)]


def _build(kind: str, fields: dict[str, Any]) -> Any:
    constructor = _BUILDERS.get(kind) or _model_type(kind)
    parameters = inspect.signature(constructor).parameters.values()
    named = {
        _field(p.name): p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    for field in fields:
        if field not in named and len(named) == len(parameters):
            raise UnknownNameError(f"{kind} field", field, named)
    for field, parameter in named.items():
        if parameter.default is parameter.empty and field not in fields:
            raise ValueError(f'{kind} needs a "{field}" field')
    return constructor(**{name.removeprefix("argument "): item for name, item in fields.items()})


def _model_type(name: str) -> type[Value]:
    """A class of this package's, or one that the running program has defined."""
    found = getattr(markovia, name) if name in markovia.__all__ else None
    if isinstance(found, type) and issubclass(found, Value):
        return found
    # The parts of a model become known when the public name that uses them is loaded.
    for public in sorted(markovia.__all__, key=str.islower):
        if name in Value.types:
            break
        with suppress(ImportError):
            getattr(markovia, public)
    if name not in Value.types:
        error = UnknownNameError("type", name, sorted(Value.types))
        raise ValueError(f"{error} (a class of your own must be imported before loading)")
    return Value.types[name]


def _array(dtype: str, shape: list[int], values: list[Any]) -> Array:
    if dtype == "object":
        return np.fromiter(map(plain, values), object, len(values)).reshape(shape)
    if dtype != "str" and np.dtype(dtype).kind not in "fiub":
        raise ValueError(f"an array cannot hold {dtype!r}")
    return np.array(values, dtype=dtype).reshape(shape)


def _sparse(shape: list[int], rows: list[int], columns: list[int], values: Any) -> Any:
    from scipy.sparse import csr_array

    if max(shape) > LARGEST_SIDE:
        raise ValueError(f"the shape {shape} is above the limit of {LARGEST_SIDE:,} a side")
    if not set(map(type, chain(rows, columns))) <= {int}:
        raise ValueError("rows and columns must be whole numbers")
    form: Any = (np.asarray(values), (rows, columns))
    return csr_array(form, shape=(shape[0], shape[1]))


_BUILDERS: dict[str, Callable[..., Any]] = {
    "array": _array,
    "sparse": _sparse,
    "dict": lambda keys, values: dict(zip(map(plain, keys), values, strict=True)),
    "list": lambda values: values,
    "number": lambda value: float(value),
    "date": lambda value: datetime.date.fromisoformat(value),
    "datetime": lambda value: datetime.datetime.fromisoformat(value),
}
