"""Serialisation: values as JSON that comes back exactly as it was.

An object with a "type" is an instance of a class, or one of the few things that JSON lacks. A
rectangular list of numbers with decimal points is an array. Everything else stands for itself.

The caller says which classes there are, by `describe` when writing and by `resolve` when reading.
Nothing else is ever constructed, so reading runs no code from the file.
"""

import datetime
import inspect
import json
import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, get_args, get_origin

import numpy as np

from markovia.core.errors import UnknownNameError, plain
from markovia.core.types import Array
from markovia.core.value import Value

Describe = Callable[[Any], tuple[str, Mapping[str, Any]] | None]
"""From a value to its type's name and its constructor's arguments; None if it is plain data."""
Resolve = Callable[[str], Callable[..., Any]]
"""From a type's name to its constructor."""

MAX_DEPTH = 50
MAX_EMPTY_SIDE = 1_000_000
"""How far a side of an array or a sparse matrix may exceed twice the number of its entries."""
_RESERVED = ("type", "format", "reading")
_ATOMS = {str, int, bool, type(None)}
_json = json.JSONEncoder(ensure_ascii=False).encode


class _Verbatim(str):
    """Text that is JSON already."""


def to_json(value: Any, describe: Describe, depth: int = 0) -> str:
    """`value` as JSON text, indented for its depth, with a matrix's rows on lines of their own."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the model is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, np.generic):
        value = value.item()
    if described := describe(value):
        return json_object(typed_fields(*described), describe, depth)
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value if type(value) is _Verbatim else _json(value)
    is_floats = isinstance(value, np.ndarray) and value.dtype == np.float64
    if is_floats and value.ndim and value.size and np.isfinite(value).all():
        text = _json(value.tolist())
        rows = text[1:-1].replace("], [", "]\n[").split("\n")
        return text if value.ndim == 1 else _indented("[", rows, "]", depth)
    if isinstance(value, list | tuple | range) and not _reads_as_array(value):
        return _json_list(value, describe, depth)
    if isinstance(value, Mapping) and "type" not in value and set(map(type, value)) <= {str}:
        return json_object(value, describe, depth)
    return json_object(_fields_of_data(value, describe, depth), describe, depth)


def typed_fields(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of the object that stands for an instance of a class."""
    return {"type": name} | {_field(argument): value for argument, value in arguments.items()}


def json_object(fields: Mapping[str, Any], describe: Describe, depth: int = 0) -> str:
    """A JSON object with a field on each line."""
    lines = (f"{_json(name)}: {to_json(fields[name], describe, depth + 1)}" for name in fields)
    return _indented("{", lines, "}", depth) if fields else "{}"


def _fields_of_data(value: Any, describe: Describe, depth: int) -> dict[str, Any]:
    """The fields of the object that stands for data which JSON lacks."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiubUO":
        if value.dtype.kind in "UO":
            values = _json_list(value.ravel().tolist(), describe, depth + 1)
        else:
            values = _json(value.ravel().tolist()).replace("NaN", '"nan"')
            values = values.replace("-Infinity", '"-inf"').replace("Infinity", '"inf"')
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        return {"type": "array", "dtype": dtype, "shape": value.shape, "values": _Verbatim(values)}
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        indices = {"rows": entries.row.tolist(), "columns": entries.col.tolist()}
        return {"type": "sparse", "shape": entries.shape, **indices, "values": entries.data}
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": list(value), "values": list(value.values())}
    if isinstance(value, list | tuple):
        return {"type": "list", "values": _Verbatim(_json_list(value, describe, depth + 1))}
    if isinstance(value, float):
        return {"type": "number", "value": str(value)}
    if isinstance(value, datetime.date):
        kind = "datetime" if isinstance(value, datetime.datetime) else "date"
        return {"type": kind, "value": value.isoformat()}
    raise ValueError(f"a {type(value).__name__} has no saved form: {value!r:.60}")


def _field(argument: str) -> str:
    return f"argument {argument}" if argument in _RESERVED else argument


def _indented(opening: str, lines: Iterable[str], closing: str, depth: int) -> str:
    margin = "\n" + "  " * depth
    return f"{opening}{margin}  " + f",{margin}  ".join(lines) + margin + closing


def _json_list(items: Any, describe: Describe, depth: int) -> str:
    if set(map(type, items)) <= _ATOMS:
        return _json(list(items))
    return _indented("[", (to_json(item, describe, depth + 1) for item in items), "]", depth)


def _reads_as_array(items: Any) -> bool:
    """Whether `items`, written as a JSON list, would be rectangular and hold only floats."""
    for _ in range(MAX_DEPTH):
        kinds = set(map(type, items))
        if not kinds or all(issubclass(kind, float | np.floating) for kind in kinds):
            return bool(kinds)
        if not all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
            return False
        if len(set(map(len, items))) > 1:
            return False
        items = list(chain.from_iterable(items))
    return False


def from_json(parsed: Any, resolve: Resolve, where: str = "", depth: int = 0) -> Any:
    """The value that parsed JSON stands for. `where` is its place in the file, for errors."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if type(parsed) is list:
        is_array = _reads_as_array(parsed)
        return np.array(parsed) if is_array else _from_list(parsed, resolve, where, depth)
    if type(parsed) is not dict:
        return parsed
    never_array = "values" if parsed.get("type") in ("list", "array") else None
    fields = {
        name: _from_list(item, resolve, where, depth + 1)
        if name == never_array and type(item) is list
        else from_json(item, resolve, f"{where}.{name}" if where else name, depth + 1)
        for name, item in parsed.items()
        if name != "type"
    }
    if "type" not in parsed:
        return fields
    try:
        kind = str(parsed["type"])
        return _construct(kind, _DATA_TYPES.get(kind) or resolve(kind), fields)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f'in "{where}": {error}' if where else str(error)) from error


def _from_list(items: list[Any], resolve: Resolve, where: str, depth: int) -> list[Any]:
    if {list, dict}.isdisjoint(map(type, items)):
        return items
    return [from_json(item, resolve, f"{where}[{at}]", depth + 1) for at, item in enumerate(items)]


_signature = lru_cache(maxsize=64)(inspect.signature)


def _construct(kind: str, constructor: Callable[..., Any], fields: dict[str, Any]) -> Any:
    parameters = _signature(constructor).parameters.values()
    named = {
        _field(p.name): p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    for field in fields:
        if field not in named and len(named) == len(parameters):
            raise UnknownNameError(f"{kind} field", field, named)
    for field, parameter in named.items():
        if parameter.default is parameter.empty and field not in fields:
            raise ValueError(f'{kind} needs a "{field}" field')
        if field in fields and fields[field] is not parameter.default:
            _check_type(field, fields[field], parameter.annotation)
    return constructor(**{name.removeprefix("argument "): item for name, item in fields.items()})


def _check_type(field: str, given: Any, annotation: Any) -> None:
    """What constructors leave unchecked, since no caller in Python would pass it."""
    is_model = inspect.isclass(annotation) and issubclass(annotation, Value)
    if is_model and not isinstance(given, annotation):
        raise ValueError(f'"{field}" must be of type {annotation.__name__}')
    origins: list[Any] = [get_origin(kind) for kind in (annotation, *get_args(annotation))]
    if Iterable in origins and getattr(given, "ndim", 1) > 1:
        raise ValueError(f'"{field}" must be a list, not a matrix')


def _check_shape(shape: list[int], n_entries: int) -> None:
    """Memory goes with the sides, which cost a file nothing to declare."""
    if np.max(shape, initial=0) > (limit := MAX_EMPTY_SIDE + 2 * n_entries):
        problem = f"the shape {shape} is above the limit of {limit:,} a side"
        raise ValueError(f"{problem}, for {n_entries:,} entries")


def _array(dtype: str, shape: list[int], values: list[Any]) -> Array:
    _check_shape(shape, len(values))
    if dtype == "object":
        return np.fromiter(map(plain, values), object, len(values)).reshape(shape)
    if dtype != "str" and np.dtype(dtype).kind not in "fiub":
        raise ValueError(f"an array cannot hold {dtype!r}")
    return np.array(values, dtype=dtype).reshape(shape)


def _sparse(shape: list[int], rows: list[int], columns: list[int], values: Any) -> Any:
    from scipy.sparse import csr_array

    _check_shape(shape, len(rows))
    if not set(map(type, chain(rows, columns))) <= {int}:
        raise ValueError("rows and columns must be whole numbers")
    entries: Any = (np.asarray(values), (rows, columns))
    return csr_array(entries, shape=(shape[0], shape[1]))


_DATA_TYPES: dict[str, Callable[..., Any]] = {
    "array": _array,
    "sparse": _sparse,
    "dict": lambda keys, values: dict(zip(map(plain, keys), values, strict=True)),
    "list": lambda values: values,
    "number": lambda value: float(value),
    "date": lambda value: datetime.date.fromisoformat(value),
    "datetime": lambda value: datetime.datetime.fromisoformat(value),
}
