"""Where the data in `markovia.examples` lies."""

from pathlib import Path

from markovia.core.errors import UnknownNameError

PREFIX = "example:"


def path(name: str) -> Path:
    """The file of an example.

    >>> path("seattle-weather").name
    'seattle-weather.csv'
    """
    files = sorted((Path(__file__).parents[1] / "examples").iterdir())
    known = {file.stem: file for file in files if file.suffix in (".csv", ".json")}
    if name not in known:
        raise UnknownNameError("example", name, known)
    return known[name]
