"""How a reader speaks to the user, who may be in Python or on the command line."""

import warnings


class ReadingNote(UserWarning):
    """Data was read in the likelier of two ways, and the message names the other."""


def note(message: str) -> None:
    """Say which way data was read."""
    warnings.warn(message, ReadingNote, stacklevel=2)


def option(name: str, value: str | None = None) -> str:
    """An argument in both of its spellings."""
    flag = "--" + name.replace("_", "-")
    return f"{flag} {value} ({name}={value!r})" if value else f"{flag} ({name}=)"
