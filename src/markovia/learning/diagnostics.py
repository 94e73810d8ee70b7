"""The warnings of a fit. Each is also among its `notes`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from sys import _getframe


class FitWarning(UserWarning):
    """A fit needs checking before it is used. Filter this class, or one of its subclasses.

    >>> import warnings, markovia as mk
    >>> with warnings.catch_warnings(record=True, action="always", category=mk.FitWarning) as seen:
    ...     fit = mk.fit([0.5] * 10 + [1.5] * 10, 2)
    >>> seen[0].category.__name__
    'CollapseWarning'
    """


class CollapseWarning(FitWarning):
    """A state has shrunk onto one value, where the likelihood has no bound."""


class ConvergenceWarning(FitWarning):
    """EM reached its limit of iterations."""


class SeparationWarning(FitWarning):
    """The data puts no bound on some coefficients of a logit or a GLM."""


class SearchWarning(FitWarning):
    """The search ran out of its budget while it was still finding better local optima."""


_is_suppressed = ContextVar("is_suppressed", default=False)


@contextmanager
def suppressed() -> Iterator[None]:
    """Issue no warnings: for a caller that makes many fits, and warns of those that it returns."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def issue(fit_warnings: Iterable[FitWarning]) -> None:
    """Warn at the line that called into the library."""
    for warning in () if _is_suppressed.get() else fit_warnings:
        level = 1
        while _getframe(level - 1).f_globals.get("__name__", "").startswith("markovia."):
            level += 1
        warnings.warn(warning, stacklevel=level)
