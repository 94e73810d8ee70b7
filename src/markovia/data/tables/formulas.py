"""The apostrophe that keeps a spreadsheet from running a cell of a CSV file as a formula."""

import re

from markovia.data.tables.notation import is_number

SIGNS = "-+=@"
_is_formula = re.compile(rf"'*\s*[{SIGNS}].*[\w(]", re.DOTALL).match


def escaped(text: str) -> str:
    """Text as a cell that stays text.

    >>> [escaped(text) for text in ("=1+1", "'=1+1", "-2.5", "+")]
    ["'=1+1", "''=1+1", '-2.5', '+']
    """
    return "'" + text if _is_formula(text) and not is_number(text) else text


def unescaped(cell: str) -> str:
    """The text that `escaped` made this cell of."""
    return cell[1:] if cell[:1] == "'" and _is_formula(cell) else cell
