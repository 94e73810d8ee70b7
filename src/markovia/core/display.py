"""How models and results print: sentences and tables, in a terminal and in Jupyter."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

MAX_ROWS, MAX_COLUMNS = 30, 12
ELLIPSIS = "…"
NEGLIGIBLE = 1e-12
"""EM takes a probability towards 0 without reaching it. One below this is printed as about 0."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Table:
    """Labelled rows and columns. The middle of a large table is left out unless it is `whole`.

    Args:
        cells: a row for each row label: nested lists, a 2-D array or a sparse array.
            None is an empty cell.
        corner: the heading above the row labels.

    >>> print(Table("Transitions", ["sun", "rain"], ["sun", "rain"], [[0.5, 0.5], [1.0, 0.0]]))
    Transitions
          sun  rain
    sun   0.5   0.5
    rain    1     0
    """

    title: str
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    cells: Any
    corner: str = ""
    whole: bool = False
    are_probabilities: bool = False

    def __str__(self) -> str:
        lines = self._lines()
        widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]

        def padded(cell: str, at: int) -> str:
            gap = " " * (widths[at] - width_of(cell))
            return gap + cell if at else cell + gap

        rows = ["  ".join(map(padded, line, range(len(line)))).rstrip() for line in lines]
        return "\n".join([self._caption(), *rows] if self._caption() else rows)

    def _repr_html_(self) -> str:
        header, *body = ([html.escape(cell) for cell in line] for line in self._lines())
        rows = (f"<th>{label}</th><td>{'</td><td>'.join(cells)}</td>" for label, *cells in body)
        # The classes keep Jupyter from reading a label's dollar signs as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="text-align:left">{html.escape(self._caption())}</caption>'
            f"<thead><tr><th>{'</th><th>'.join(header)}</th></tr></thead>"
            f"<tbody><tr>{'</tr><tr>'.join(rows)}</tr></tbody></table>"
        )

    def _caption(self) -> str:
        rows, columns = len(self.row_labels), len(self.column_labels)
        is_cut = not self.whole and (rows > MAX_ROWS or columns > MAX_COLUMNS)
        return visible(f"{self.title} ({rows:,} × {columns:,})".lstrip() if is_cut else self.title)

    def _lines(self) -> list[list[str]]:
        rows = self._shown(len(self.row_labels), MAX_ROWS)
        columns = self._shown(len(self.column_labels), MAX_COLUMNS)

        def label(labels: Sequence[Any], at: int | None) -> str:
            return ELLIPSIS if at is None else _one_line(str(labels[at]))

        def cell(row: int | None, column: int | None) -> str:
            if row is None or column is None:
                return ELLIPSIS
            is_array = hasattr(self.cells, "shape")
            value = self.cells[row, column] if is_array else self.cells[row][column]
            return (probability_text if self.are_probabilities else cell_text)(value)

        header = [_one_line(self.corner), *(label(self.column_labels, at) for at in columns)]
        body = ([label(self.row_labels, row), *(cell(row, at) for at in columns)] for row in rows)
        return [header, *body]

    def _shown(self, count: int, most: int) -> list[int | None]:
        if self.whole or count <= most:
            return list(range(count))
        return [*range(most // 3), None, *range(count - most // 3, count)]


class Displayed:
    """Prints as its `_sections`. List it before `Value` among a class's bases."""

    def _sections(self) -> list[str | Table]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(visible(str(section)) for section in self._sections())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return "".join(
            section._repr_html_() if isinstance(section, Table) else _paragraph(section)
            for section in self._sections()
        )


def cell_text(value: Any) -> str:
    """A value in a table. A float has four digits or two decimals, and is 1 only if it is 1.

    >>> [cell_text(x) for x in (0.123456, -1092.3995, 0.9999991, 3e-12, 2.0, None)]
    ['0.1235', '-1092.40', '0.999999', '3e-12', '2', '']
    """
    if isinstance(value, Integral) or not isinstance(value, Real):
        return "" if value is None else _one_line(str(value))
    value = float(value)
    if 100 <= abs(value) < 1e15:
        return f"{value:.2f}"
    texts = (f"{value:.{digits}g}" for digits in range(4, 11))
    return next((text for text in texts if text != "1" or value > 1), "1")


def probability_text(value: float) -> str:
    """
    >>> [probability_text(x) for x in (0, 1e-178, 1e-6)]
    ['0', '≈0', '1e-06']
    """
    return "≈0" if 0 < value < NEGLIGIBLE else cell_text(value)


def visible(text: str) -> str:
    """Text with a terminal's control codes spelled out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def width_of(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    spacing = [char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf")]
    return len(spacing) + sum(unicodedata.east_asian_width(char) in "WF" for char in spacing)


def _one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _paragraph(text: str) -> str:
    lines = html.escape(text).replace("\n", "<br>")
    return f'<p class="tex2jax_ignore mathjax_ignore">{lines}</p>'
