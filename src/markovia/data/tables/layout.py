"""How a file is read as `Sequences`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from markovia.data.sequences import Sequences, from_fields
from markovia.data.tables.roles import ColumnRoles, Expected
from markovia.data.tables.table import Table

Names: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True)
class Layout(ColumnRoles):
    """The roles of a file's columns, which a model file keeps under "reading"."""

    left_out: tuple[int, ...] = ()
    """The positions that a model ignores, where a file with no header may have more columns."""

    def settings(self) -> dict[str, Any]:
        """The arguments that differ from the defaults."""
        return {name: value for name, value in asdict(self).items() if value}

    def sequences(self, table: Table, expect: Expected = None) -> Sequences:
        """The data in a whole table, or in one chunk of a large file."""
        return from_fields(self.fields(table, expect))
