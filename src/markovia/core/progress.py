"""Progress reports from long computations. The library itself prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

COMPILING = "Compiling for this processor; this happens once"

_listeners: list[Callable[[str], None]] = []


def report(message: str) -> None:
    """Say what is being done now."""
    for listener in _listeners:
        listener(message)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass every report, from any thread, to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
