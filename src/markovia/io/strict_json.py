"""Results as JSON that every parser accepts."""

import json
import math
from collections.abc import Mapping
from typing import Any


def to_json(record: Any) -> str:
    """One line of strict JSON, in which an infinity is "inf" or "-inf" and NaN is null."""
    return json.dumps(_jsonable(record), ensure_ascii=False, default=str)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "dtype") and value.dtype == "M8[ns]":  # `tolist` would give integers.
        value = value.astype("M8[us]")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
