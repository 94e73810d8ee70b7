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
from markovia.io.strict_json import to_json as to_json

SECONDS_BETWEEN_LOG_LINES = 5.0

_wants_json = ContextVar("wants_json", default=False)
_status_widths: list[int] = []


def wants_json() -> bool:
    """Whether --json was given."""
    return _wants_json.get()


def print_result(record: Any, text: str) -> None:
    """Print a command's result: `record` under --json, and otherwise `text`."""
    end_progress()
    print(to_json(record) if wants_json() else visible(text))


def print_note(message: str) -> None:
    """One line on standard error."""
    end_progress()
    print(visible(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def end_progress() -> None:
    """Take the progress line off the terminal, before something else is written there."""
    while _status_widths:
        print("\r" + " " * _status_widths.pop(), end="\r", file=sys.stderr, flush=True)


@contextmanager
def reporting(json: bool) -> Iterator[None]:
    """Show the library's progress and warnings while a command runs."""
    with ExitStack() as stack:
        stack.callback(_wants_json.reset, _wants_json.set(json))
        stack.callback(on_command_line.reset, on_command_line.set(True))
        stack.callback(end_progress)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: print_note(f"note: {message}")
        stack.enter_context(progress.listening(_Progress()))
        yield


class _Progress:
    """One line that changes in a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        self.last_shown = time.monotonic()
        self.has_compiled = False
        self.show = _show_status if sys.stderr.isatty() else print_note
        self.interval = 0.1 if sys.stderr.isatty() else SECONDS_BETWEEN_LOG_LINES

    def __call__(self, message: str) -> None:
        if message == progress.COMPILING:
            if not self.has_compiled:
                self.has_compiled = True
                print_note(message)
        elif time.monotonic() - self.last_shown > self.interval:
            self.last_shown = time.monotonic()
            self.show(message)


def _show_status(message: str) -> None:
    from rich.console import Console
    from rich.text import Text

    line = Text(visible(message), "dim", no_wrap=True)
    console = Console(stderr=True)
    line.truncate(console.width - 1, overflow="ellipsis")
    end_progress()
    console.print(line, end="")
    _status_widths.append(line.cell_len)
