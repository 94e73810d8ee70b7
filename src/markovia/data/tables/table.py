"""The interface of a table, whether a file or a data frame, and the naming of its columns."""

import datetime
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from markovia.core.errors import UnknownNameError, listing
from markovia.core.types import Array, Ints, Label
from markovia.data.arrays import as_array
from markovia.data.levels import Levels
from markovia.data.tables.notation import Notation


class Cells(NamedTuple):
    """A column as its distinct cells, so that each is interpreted once."""

    distinct: list[Any]
    codes: Ints
    """(rows,) positions in `distinct`."""

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Cells":
        positions: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))
        return cls(list(positions), codes)

    def first_row_of(self, chosen: Iterable[int]) -> int:
        """The first row that holds one of these distinct cells."""
        return int(np.isin(self.codes, list(chosen)).argmax())


class Table(ABC):
    """Named columns of equal length, addressed by position."""

    names: list[str]
    n_rows: int
    title = "the table"
    notation: Notation | None = None
    """How values are written in a file, whose cells are all text. None for a frame."""
    index: tuple[str, ...] = ()
    """The columns that came from a pandas index with times, with that of the times first."""

    @cached_property
    def spellings(self) -> dict[tuple[int, str | None], Any]:
        """By column and date order. Finding the time reads a column, which is then used again."""
        return {}

    @abstractmethod
    def cells(self, column: int) -> Cells:
        """One column as it stands."""

    def first_cells(self, column: int) -> list[Any]:
        """A column's first few cells, which cost nothing to look at."""
        return []

    def typed(self, column: int) -> Array | None:
        """The fast path to a column of plain numbers or times; None for any other column."""
        return None

    def numbers(self, columns: Sequence[int]) -> Array | None:
        """(rows, columns) the fast path to plain numbers side by side, if the table has one."""
        return None

    def declares_text(self, column: int) -> bool:
        """Whether the format declares a column to be text, so that "1.0" and "1" differ."""
        return False

    def levels(self, column: int) -> Levels | None:
        """Those of a column whose type is categorical."""
        return None

    def time_zone(self, column: int) -> datetime.tzinfo | None:
        """That of a column of times, which `typed` then gives in UTC."""
        return None

    def place(self, row: int) -> str:
        """Where a row is, in words."""
        return f"row {row}"

    def error(self, row: int, column: int, problem: str) -> ValueError:
        """An error that names one cell."""
        place = f"{self.title}, {self.place(row)}, column {self.names[column]!r}"
        return ValueError(f"{place}: {problem}")

    def select(self, wanted: Iterable[str]) -> dict[str, int]:
        """The positions of named columns. "a,b" names two, and "a:z" all from one to the other."""
        find = _matcher(self.names)
        pairs = [pair for name in wanted for pair in self._expand(name, find)]
        positions = Cells.of([position for _, position in pairs])
        if len(positions.distinct) < len(pairs):
            twice = self.names[positions.distinct[np.bincount(positions.codes).argmax()]]
            raise ValueError(f"the column {twice!r} is named twice")
        if len(chosen := dict(pairs)) < len(pairs):
            self.select(chosen)  # Raises, naming the heading that two columns share.
        return chosen

    def _expand(self, name: str, find: Callable[[str], list[int]]) -> list[tuple[str, int]]:
        if len(positions := find(name)) > 1:
            raise ValueError(f"{self.title} has {len(positions)} columns called {name!r}")
        if positions:
            return [(name.strip(), positions[0])]
        if len(parts := name.split(",")) > 1:
            pairs, longest = [], 1 + max(other.count(",") for other in self.names)
            while parts:  # A name in a list may hold commas itself.
                joined = (",".join(parts[:size]) for size in range(longest, 1, -1))
                part = next((part for part in joined if find(part)), parts[0])
                pairs += self._expand(part, find) if part else []
                del parts[: part.count(",") + 1]
            return pairs
        if len(ends := re.split(r":|\.\.", name)) == 2:
            first, last = (self._expand(end, find)[0][1] for end in ends)
            step = 1 if first <= last else -1
            return [(self.names[at], at) for at in range(first, last + step, step)]
        error = UnknownNameError("column", name, self.names)
        known = "" if error.nearest is None else f" It has {listing(self.names)}"
        raise ValueError(f"{self.title}: {error}{known}")


def name_key(name: str) -> str:
    """A column's name without what typing and exporting change: case, spaces and separators."""
    return re.sub(r"[\s_.\-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def without_unit(name: str) -> str:
    """A name without the unit that closes it, as in Temp (°C) or Temp [°C]."""
    return re.sub(r"(?<=.)[(\[（][^(\[（]*[)\]）]$", "", name)


def matching(name: str, names: Sequence[str]) -> list[int]:
    """The positions of the `names` that `name` means: exactly, by `name_key`, or with a unit."""
    return _matcher(names)(name)


def _matcher(names: Sequence[str]) -> Callable[[str], list[int]]:
    """`matching` for many names, in time linear in their number."""

    @cache
    def index(key: Callable[[str], str]) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for at, name in enumerate(names):
            positions[key(name)].append(at)
        return positions

    def bare(name: str) -> str:
        return name_key(without_unit(name))

    return lambda name: (
        index(str).get(name)
        or index(name_key).get(name_key(name))
        or index(bare).get(name_key(name), [])
    )


def text_of(cell: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def flat_columns(
    results: Mapping[str, Any], steps: int, labels: Sequence[Label] | None = None
) -> dict[str, Array]:
    """(steps,) results as they are, and a (steps, states) one as a column for each label."""
    columns: dict[str, Array] = {}
    for name, result in results.items():
        values = as_array(result)
        if values.ndim not in (1, 2) or len(values) != steps:
            raise ValueError(f"{name} has shape {values.shape}, but the table has {steps} rows")
        if values.ndim == 1:
            columns[name] = values
            continue
        suffixes = range(values.shape[1]) if labels is None else labels
        if len(suffixes) != values.shape[1]:
            raise ValueError(f"{name} has {values.shape[1]} columns, for {len(suffixes)} labels")
        for label, column in zip(suffixes, values.T, strict=True):
            heading = f"{name}_{label}"
            # The labels 1 and "1" are different states.
            columns[f"{name}_{label}_2" if heading in columns else heading] = column
    return columns


def unused_names(columns: Mapping[str, Any], existing: Iterable[Any]) -> dict[str, Any]:
    """The columns, with "_2", "_3", ... after each name that is taken in any letter case."""
    taken = {str(name).strip().casefold() for name in existing}
    renamed = {}
    for name, values in columns.items():
        candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
        free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
        taken.add(free.casefold())
        renamed[free] = values
    return renamed
