"""A discount, as a rate or as a factor. A bare number could be either, so it must be named."""

from collections.abc import Callable
from functools import wraps
from math import inf
from numbers import Real
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])

_HINT = "discount_rate=0.06 for a rate of 6%, or discount_factor=0.94 to multiply by 0.94"


def requires_named_discount(method: _Method) -> _Method:
    """Make `discount=`, or a positional discount, an error that gives the two valid names."""

    @wraps(method)
    def checked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_positional = len(arguments) >= method.__code__.co_argcount or any(
            isinstance(value, Real) and 0 < float(value) < 1 and value not in self.states
            for value in arguments[1:]
        )
        if is_positional or "discount" in keywords:
            raise ValueError(f"a discount may be a rate or a factor, so name it: {_HINT}")
        return method(self, *arguments, **keywords)

    return cast(_Method, checked)


def as_rate(rate: Any, factor: Any, rate_of: Callable[[float], float]) -> float:
    """The discount rate, given itself or as a factor that `rate_of` converts; 0 with neither."""
    if rate is not None and factor is not None:
        raise ValueError("pass either discount_rate or discount_factor, not both")
    if factor is not None:
        if not _is_number(factor) or not 0 < factor <= 1:
            raise ValueError(
                f"discount_factor must be above 0 and at most 1, not {factor!r}; pass {_HINT}"
            )
        return rate_of(float(factor))
    if rate is not None and not (_is_number(rate) and 0 <= rate < inf):
        raise ValueError(f"discount_rate must be finite and at least 0, not {rate!r}; pass {_HINT}")
    return float(rate or 0)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
