"""Progress of long calls: a line on standard error, if that is a terminal or a notebook.

A call that can be long is marked with `shown`, and may `report` what it is doing. Neither draws
anything. One thread, which all calls share, draws the line once a call has run for `DELAY`.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import wraps
from typing import ParamSpec, TypeVar

from markovia.core.progress_line import ProgressLine, Status, can_draw

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

COMPILING = "Compiling for this processor; this happens once"
DELAY = 2.0
"""Seconds that a call runs before its progress is shown."""
_BETWEEN_FRAMES = 0.1
_LONGEST_PAUSE = 0.5
"""Seconds between the calls of a series that counts as one long call."""

_chosen: bool | None = None
_listeners: list[Callable[[str], None]] = []
_calls: list["Call"] = []
"""Those now running in any thread, the oldest first."""
_line = ProgressLine()
_lock = threading.RLock()
"""Guards `_line` and `_drawer`."""
_drawer: threading.Thread | None = None


def set_progress(shown: bool | None) -> None:
    """Show or hide the progress of calls that run over two seconds.

    None means shown, unless `MARKOVIA_PROGRESS` is 0. Progress goes to standard error, and only
    where that is a terminal or a notebook.

    >>> set_progress(False)
    >>> set_progress(None)
    """
    global _chosen
    if shown not in (True, False, None):
        raise ValueError(f"set_progress takes True, False or None, not {shown!r:.40}")
    _chosen = shown


def is_wanted() -> bool:
    """False if progress is turned off, and in a worker process, whose terminal is shared."""
    if _chosen is not None:
        return _chosen
    if (processes := sys.modules.get("multiprocessing.process")) and processes.parent_process():
        return False
    return os.environ.get("MARKOVIA_PROGRESS", "").lower() not in ("0", "false", "no", "off")


class Call:
    """A `with` block that can be long. Its `title` is shown while nothing has been reported."""

    def __init__(self, title: str, began: float | None = None) -> None:
        self.title, self.began = title, time.monotonic() if began is None else began
        self.reported: Status | None = None
        self.thread = threading.get_ident()
        self.context = copy_context()
        """It tells a notebook in which cell the line belongs."""

    def __enter__(self) -> None:
        try:
            _calls.append(self)
            _start_drawing()
        except BaseException:  # After Ctrl-C here, Python would not call `__exit__`.
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        if self in _calls:  # A forked child has forgotten its parent's calls.
            _calls.remove(self)
        with _lock:
            if _line.is_drawn and _status() is None:
                _line.erase()


def shown(title: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make each call of a function a `Call`. That adds a few microseconds."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            with Call(title):
                return function(*arguments, **keywords)

        return call

    return decorate


class Series:
    """Calls that are timed as one while each soon follows the last, as compilations do."""

    def __init__(self) -> None:
        self._began = self._ended = -float("inf")

    @contextmanager
    def call(self) -> Iterator[None]:
        now = time.monotonic()
        began = self._began if now < self._ended + _LONGEST_PAUSE else now
        try:
            with Call("", began):
                yield
        finally:
            self._began, self._ended = began, time.monotonic()


def report(message: str, done: int = 0, total: int | None = None) -> None:
    """Say what this thread's innermost `Call` is doing, and that `done` of `total` parts are done.

    While a count is unfinished, the reports without one are its details, and are not drawn.
    """
    for listener in _listeners:
        listener(message)
    thread = threading.get_ident()
    for call in _calls[::-1]:
        if call.thread == thread:
            if total or not (call.reported and call.reported.is_counting):
                call.reported = Status(message, done, total)
            return


def clear() -> None:
    """Take the line and its reports away, before something else is written to the terminal."""
    with _lock:
        for call in _calls[:]:
            call.reported = None
        _line.erase()


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass every report, from any thread, to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _status() -> Status | None:
    """The outermost count, or else the innermost report, or else the outermost title."""
    calls, due = _calls[:], time.monotonic() - DELAY
    if not calls or calls[0].began > due:
        return None
    reports = [call.reported for call in calls if call.reported]
    counts = [status for status in reports if status.is_counting]
    titles = [Status(call.title) for call in calls if call.title and call.began <= due]
    return next(iter(counts + reports[::-1] + titles), None)


def _start_drawing() -> None:
    global _drawer
    with _lock:
        if _drawer is None and can_draw() and is_wanted():
            drawer = threading.Thread(target=_draw, name="markovia-progress", daemon=True)
            with suppress(RuntimeError):  # The process can start no more threads.
                drawer.start()
                _drawer = drawer


def _draw() -> None:
    """Draw until no call is running. It sleeps first, so short calls start few threads."""
    global _drawer
    pause = DELAY
    while True:
        time.sleep(pause)
        with _lock:
            if not (calls := _calls[:]):
                _line.erase()
                _drawer = None
                return
            elapsed = time.monotonic() - calls[0].began
            if (status := _status()) and can_draw() and is_wanted():
                calls[0].context.run(_line.draw, status, elapsed)
            else:
                _line.erase()
        pause = max(DELAY - elapsed, _BETWEEN_FRAMES)


def _after_fork() -> None:
    """The child has no drawing thread, and leaves the terminal to its parent."""
    global _chosen, _drawer, _line
    _chosen, _drawer, _line = False, None, ProgressLine()
    _calls.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    # No fork may come in the middle of a frame, which holds the locks of imports and of streams.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )
