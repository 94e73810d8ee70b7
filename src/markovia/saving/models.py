"""Models on disk, as versioned JSON."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from markovia.core.value import Value
from markovia.io.atomic import write_text
from markovia.io.serialisation import MAX_DEPTH, from_json, json_object, typed_fields
from markovia.io.streams import PathLike, local_path, name_of, open_bytes, suffix_of
from markovia.saving.registry import name_of_type, type_named

FORMAT = 1
_LEADING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


def save(model: Value, path: PathLike, *, reading: Mapping[str, Any] | None = None) -> None:
    """Write any model as readable JSON, which `load` gives back to the last bit.

    The file is replaced whole or not at all. A name that ends in .gz is compressed.

    Args:
        reading: how data for this model is read, as arguments of `read`, such as
            ``{"columns": ["count"], "by": ["site"]}``. The commands apply it.

    >>> import markovia as mk, pathlib, tempfile
    >>> chain = mk.MarkovChain([[0.5, 0.5], [1.0, 0.0]], states=["sunny", "rainy"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mk.save(chain, pathlib.Path(folder, "weather.json"))
    ...     mk.load(pathlib.Path(folder, "weather.json")) == chain
    True
    """
    text = model_text(model, reading)
    with write_text(path) as stream:
        stream.write(text)


def model_text(model: Value, reading: Mapping[str, Any] | None = None) -> str:
    """What `save` writes."""
    if not isinstance(model, Value):
        hint = "; pass its .model" if hasattr(model, "model") else ""
        raise ValueError(f"save takes a model and then a path, not a {type(model).__name__}{hint}")
    fields = {"format": FORMAT} | typed_fields(name_of_type(type(model)), model.arguments())
    return json_object(fields | ({"reading": reading} if reading else {}), _describe) + "\n"


def _describe(value: Any) -> tuple[str, Mapping[str, Any]] | None:
    return (name_of_type(type(value)), value.arguments()) if isinstance(value, Value) else None


def load(path: PathLike) -> Any:
    """The model in a file that `save` or a person wrote.

    A file can name only this package's models, and the subclasses of its classes
    that the program has defined. It cannot cause any other code to be imported or run.

    >>> load("example:seaweed").states
    ('sunny', 'cloudy', 'rainy')
    """
    return load_with_reading(path)[0]


def load_with_reading(path: PathLike) -> tuple[Any, dict[str, Any]]:
    """The model in a file, and how the file says that its data is read."""
    with open_bytes(path) as stream:
        content = stream.read()
    try:
        fields = _parse(content)
        _check_reading(reading := fields.pop("reading", {}))
        model = from_json(fields, type_named)
        if not isinstance(model, Value):
            raise ValueError('its "type" must name a model, such as "HMM"')
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{name_of(path)}, {place}: not valid JSON ({error.msg})") from None
    except RecursionError:
        problem = f"it is nested more than {MAX_DEPTH} levels deep"
        raise ValueError(f"{name_of(path)}: {problem}") from None
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from error
    return model, reading


def is_saved_model(path: PathLike) -> bool:
    """Whether a file is to be loaded, and not read as a table."""
    if suffix_of(path) == ".json" or str(path).startswith("example:"):
        return True
    if not local_path(path).is_file():
        return False
    with open_bytes(path) as stream:
        return stream.read(64).lstrip(_LEADING).startswith(b"{")


def _check_reading(reading: Any) -> None:
    if not isinstance(reading, dict):
        raise ValueError('"reading" must be an object, such as {"columns": ["count"]}')
    for name, value in reading.items():
        kind, expected = (bool, "true or false") if name in ("wide", "header") else (str, "text")
        is_single = name in ("encoding", "sheet", "separator") or not isinstance(value, list)
        if any(type(item) is not kind for item in ([value] if is_single else value)):
            raise ValueError(f'in "reading", "{name}" takes {expected}')


def _parse(content: bytes) -> dict[str, Any]:
    if not content.lstrip(_LEADING).startswith(b"{"):
        raise ValueError('this is not a saved model, which begins {"format": 1, "type": ...')
    try:
        fields: dict[str, Any] = json.loads(content, object_pairs_hook=_distinct_fields)
    except UnicodeDecodeError:
        raise ValueError("a model file must be saved as UTF-8") from None
    version = fields.pop("format", None)
    if type(version) is not int or version < 1:
        raise ValueError(f'a saved model needs the field "format": {FORMAT}')
    if version > FORMAT:
        problem = f"it has format {version}, and this Markovia reads up to {FORMAT}"
        raise ValueError(f"{problem}; upgrade markovia")
    return fields


def _distinct_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f'the field "{repeated}" is given twice')
    return fields
