"""`markovia report`."""

from pathlib import Path
from typing import Any

import numpy as np

import markovia as mk
from markovia.cli.hmm.inputs import load_model, read_for_model
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_result
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format

_DEFAULT_OUTPUT = "report.html"


def command(
    model: str,
    file: str | None = None,
    /,
    *,
    output: Output = None,
    title: str = "",
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Write one HTML page about an HMM or a chain: each state in words, plots and tables.

    Args:
        model: A model file, or a chain's transition matrix.
        file: The data to show it with; - is standard input.
        output: The page to write; by default report.html, unless that exists.
        title: The page's heading.
    """
    if output is None and Path(_DEFAULT_OUTPUT).exists():
        raise ValueError(f"{_DEFAULT_OUTPUT} exists; to replace it, pass -o {_DEFAULT_OUTPUT}")
    output = output or _DEFAULT_OUTPUT
    check_writable(output, model, file)
    check_format(output, "a report", ".html", ".htm")
    loaded, saved = load_model(model)
    if not isinstance(loaded, mk.HMM) and not hasattr(loaded, "long_run"):
        raise ValueError(f"{model} holds a {type(loaded).__name__}, not an HMM or a chain")
    if file is None:
        mk.write_report(loaded, output, title=title)
    else:
        if isinstance(loaded, mk.HMM):
            source = read_for_model(file, reading, loaded, saved)
        else:
            source = reading.read(file, saved, loaded.states)
        with source.locating():
            mk.write_report(loaded, output, source.data, title=title, x=_times(source))
    if output != "-":
        print_result({"output": output}, f"Wrote {output}")


def _times(source: Any) -> Any:
    """The text of the column that puts the rows in order, if it does not hold times."""
    if source.data.times is not None:
        return None
    columns = list(source.table.select(source.layout.sort_by).values())
    return np.array(source.table.texts(columns[0]), dtype=object) if len(columns) == 1 else None
