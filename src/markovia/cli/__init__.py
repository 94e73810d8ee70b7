"""The `markovia` command: arguments and printing, no mathematics.

Each command is a module with a `command`: a function, or a Cyclopts `App` of subcommands. It is
listed in `launcher.COMMANDS`, prints through `printing` and `results`, raises `ValueError` for bad
input, and imports anything heavy inside its function. `options` holds the options for data files.
"""

from markovia.cli.launcher import main

__all__ = ["main"]
