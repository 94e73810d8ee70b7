"""One row as a line of CSV, which a spreadsheet does not run and a reader gets back unchanged."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from markovia.data.tables.formulas import escaped


class RowFormatter(NamedTuple):
    """Spells values with the separator and the decimal mark of a CSV file."""

    separator: str = ","
    decimal: str = "."

    def line(self, results: Iterable[Any], as_written: Iterable[str] = ()) -> str:
        """A line with its end: cells that came from a CSV file `as_written`, then `results`.

        >>> RowFormatter(";", ",").line(["=1+1", 0.5, None, -2], ["a;b"])
        '"a;b";\\'=1+1;0,5;;-2\\n'
        """
        cells = [*map(self.quoted, as_written), *map(self.cell, results)]
        return (self.separator.join(cells) or '""') + "\n"

    def cell(self, value: Any) -> str:
        """A value as a cell. Text that would be taken for a formula gets an apostrophe."""
        if value is None or value != value:
            return ""
        is_float, text = isinstance(value, float), str(value)
        return self.quoted(text.replace(".", self.decimal) if is_float else escaped(text))

    def quoted(self, text: str) -> str:
        """Text, in quotation marks if it would otherwise not be one cell."""
        needs_quotes = self.separator in text or '"' in text or "\n" in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text
