"""Notes and arguments worded for the user, who may be in Python or on the command line."""

import shlex
import warnings
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)
counts_from_one = ContextVar("counts_from_one", default=False)
"""Set within a worked example, whose tables count as a textbook does."""
_FLAGS = {"n_states": "--states", "allowed": "--forbid or --left-to-right"}


class ReadingNote(UserWarning):
    """Data was read in the likelier of two ways, and the message names the other."""


def note(message: str) -> None:
    """Say which way data was read."""
    warnings.warn(message, ReadingNote, stacklevel=2)


def step_number(position: int) -> int:
    """A step as this user counts: from 0 in Python, as an index does, and otherwise from 1."""
    return position + (on_command_line.get() or counts_from_one.get())


def option(name: str, value: str | None = None) -> str:
    """An argument as this user would spell it."""
    if not on_command_line.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = _FLAGS.get(name) or "--" + name.replace("_", "-")
    return flag if value is None else f"{flag} {shlex.quote(value)}"
