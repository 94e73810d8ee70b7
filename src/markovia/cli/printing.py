"""Results go to standard output; progress, notes and errors go to standard error.

Users' text is printed as it is, never as Rich markup or as a terminal's control codes.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from markovia.core import progress
from markovia.core.display import visible
from markovia.core.notes import on_command_line
from markovia.core.progress_line import can_draw
from markovia.io.strict_json import to_json as to_json

SECONDS_BETWEEN_LOG_LINES = 5.0

_wants_json = ContextVar("wants_json", default=False)


def wants_json() -> bool:
    """Whether --json was given."""
    return _wants_json.get()


def print_result(record: Any, text: str) -> None:
    """Print a command's result: `record` under --json, and otherwise `text`."""
    progress.clear()
    print(to_json(record) if wants_json() else visible(text))


def print_note(message: str) -> None:
    """One line on standard error."""
    progress.clear()
    print(visible(" ".join(message.splitlines())), file=sys.stderr, flush=True)


@contextmanager
def reporting(json: bool) -> Iterator[None]:
    """Show the library's progress and warnings while a command runs."""
    with ExitStack() as stack:
        stack.callback(_wants_json.reset, _wants_json.set(json))
        stack.callback(on_command_line.reset, on_command_line.set(True))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: print_note(f"note: {message}")
        # With no title, nothing is drawn while a command only waits for its input.
        stack.enter_context(progress.Call(""))
        if progress.is_wanted() and not can_draw():
            stack.enter_context(progress.listening(_Log()))
        yield


class _Log:
    """Progress where no line can be redrawn: a note now and then."""

    def __init__(self) -> None:
        self.last_shown = time.monotonic()
        self.has_compiled = False

    def __call__(self, message: str) -> None:
        if message == progress.COMPILING:
            if not self.has_compiled:
                self.has_compiled = True
                print_note(message)
        elif time.monotonic() - self.last_shown > SECONDS_BETWEEN_LOG_LINES:
            self.last_shown = time.monotonic()
            print_note(message)
