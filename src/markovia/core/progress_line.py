"""The line that shows progress: a spinner or a bar, the time so far, and a message.

It is redrawn by a carriage return alone, which terminals and notebooks both understand. Rich's own
live display would replace `sys.stdout`, hide the cursor, and need widgets in a notebook.
"""

import sys
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple, TextIO

from markovia.core.display import visible

_BAR_WIDTH = 20
_MAX_WIDTH = 100


class Status(NamedTuple):
    """What a call is doing, and how many of its parts are done, if it knows their `total`."""

    message: str
    done: int = 0
    total: int | None = None

    @property
    def is_counting(self) -> bool:
        return self.done < (self.total or 0)


def can_draw() -> bool:
    """Whether standard error is a terminal or a notebook."""
    try:
        return _is_notebook() or sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no standard error, or it is closed.
        return False


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel.")


class ProgressLine:
    """The cursor rests at its start, so that other output overwrites it and is not indented."""

    def __init__(self) -> None:
        self._stream: TextIO | None = None
        self._width = 0

    @property
    def is_drawn(self) -> bool:
        return self._stream is not None

    def draw(self, status: Status, elapsed: float) -> None:
        text, width = _rendered(status, elapsed)
        padding = " " * (self._width - width)
        self._stream, self._width = sys.stderr, width
        self._write(text + padding)

    def erase(self) -> None:
        self._write(" " * self._width)
        self._stream, self._width = None, 0

    def _write(self, text: str) -> None:
        if self._stream is not None:
            with suppress(OSError, ValueError):  # A terminal that has gone must not stop the job.
                self._stream.write(f"\r{text}\r")
                self._stream.flush()


def _rendered(status: Status, elapsed: float) -> tuple[str, int]:
    """The line with its colour codes, and its width in columns."""
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.text import Text

    console = Console(stderr=True, force_jupyter=False, force_terminal=_is_notebook() or None)
    line = Text(no_wrap=True, end="")
    if status.total and status.is_counting:
        for part in console.render(ProgressBar(status.total, status.done, _BAR_WIDTH)):
            line.append(part.text, part.style)
        line.pad_right(_BAR_WIDTH - line.cell_len)
        line.append(f" {100 * status.done // status.total:2}%")
    else:
        frames = Spinner("line" if console.options.ascii_only else "dots").frames
        line.append(frames[int(elapsed * 10) % len(frames)], "progress.spinner")
    line.append(f" {timedelta(seconds=int(elapsed))} ", "progress.elapsed")
    line.append(visible(" ".join(status.message.split())))
    # A line that wraps cannot be redrawn.
    line.truncate(min(console.width, _MAX_WIDTH) - 1, overflow="ellipsis")
    with console.capture() as capture:
        console.print(line, end="")
    return capture.get(), line.cell_len
