"""One self-contained HTML page about a model."""

from typing import Any

from markovia.core import progress
from markovia.core.extras import require
from markovia.core.types import Data
from markovia.io.atomic import check_writable, write_text
from markovia.io.streams import PathLike


@progress.shown("Writing the report")
def write_report(
    model: Any, path: PathLike, data: Data = None, *, title: str = "", x: Any = None
) -> None:
    """Write one HTML page about an HMM or a chain: each state in words, pictures and tables.

    Args:
        model: a model, a fit, which brings its data, or what `select` returns.
        x: a time for each row of the data: numbers, dates or labels. By default, its own times.

    >>> import pathlib, tempfile
    >>> from markovia.examples.textbook import seaweed
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(seaweed, page := pathlib.Path(folder, "seaweed.html"))
    ...     "The mean sojourn time is 2 steps." in page.read_text("utf-8")
    True
    """
    require("matplotlib", "A report")
    from markovia.report.page import page

    check_writable(path)
    text = "\n".join(page(model, data, title, x))
    with write_text(path) as stream:
        stream.write(text)
