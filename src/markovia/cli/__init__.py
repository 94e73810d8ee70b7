"""The `markovia` command: arguments and printing, no mathematics.

Each command is a module listed in `launcher.COMMANDS`, with a `command`: a function, or a Cyclopts
`App` of subcommands. It raises `ValueError` for bad input. So that --help is quick, it reaches
whatever needs Numba through the lazy `markovia` package, or imports it inside a function.
"""

from markovia.cli.launcher import main

__all__ = ["main"]
