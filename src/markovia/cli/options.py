"""The options that say how a file of data is read."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from markovia.core import progress
from markovia.data.tables.layout import Expected, Layout
from markovia.io.tables.reading import TableData, read_table_data

Output = Annotated[str | None, Parameter(name=("--output", "-o"))]
Saved = Mapping[str, Any] | None
"""The settings for reading that a model file keeps."""

FILE_FORMAT = ("encoding", "sheet", "separator", "decimal", "missing", "header")


@Parameter(name="*", group=Group("Reading the file", sort_key=50))
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How a file is read.

    Args:
        columns: The observed columns: a,b or first:last.
        by: The columns that identify each row's sequence.
        sort_by: The columns that put a sequence in order: numbers, dates or times.
        step: The time between steps, such as 10min or month; a row that is absent is a missing
            step. By default it is found from the times. With row, the rows are consecutive.
        wide: Each row is a sequence, and the columns are its steps.
        expect: What the observed columns hold, where that is ambiguous.
        date_order: How to read a date such as 01/02/03.
        encoding: The text's encoding, such as utf-8, gbk or cp1252.
        sheet: The sheet of a workbook.
        separator: The character between cells, or tab, or space.
        decimal: The decimal mark.
        missing: The codes for a missing value, such as NA,-999.
        header: Whether the file has a row of column names.
    """

    columns: list[str] | None = None
    by: list[str] | None = None
    sort_by: list[str] | None = None
    step: str | None = None
    wide: Annotated[bool | None, Parameter(negative="--long")] = None
    expect: Literal["numbers", "symbols"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None

    def layout(self, saved: Saved = None, **roles: Any) -> Layout:
        """The columns' roles: those `saved` in a model file, overridden by the options."""
        settings = {**(saved or {}), **without_none(asdict(self)), **without_none(roles)}
        ignored = (*FILE_FORMAT, "expect")
        return Layout().updated(**{k: v for k, v in settings.items() if k not in ignored})

    def form(self, saved: Saved = None) -> dict[str, Any]:
        """The arguments of `read` that describe the file's format."""
        settings = {**(saved or {}), **without_none(asdict(self))}
        return {name: settings[name] for name in FILE_FORMAT if name in settings}

    @progress.shown("Reading")
    def read(
        self, path: str, saved: Saved = None, expect: Expected = None, **roles: Any
    ) -> TableData:
        """The data in a file. `roles` name the columns of covariates, known states or weights."""
        progress.report(f"Reading {path}")
        layout = self.layout(saved, **roles)
        return read_table_data(path, layout, self.expect or expect, **self.form(saved))

    def to_save(self, layout: Layout) -> dict[str, Any]:
        """What a model file keeps, so that later commands read their data in the same way.

        Known states and weights belong to training, and an encoding or a sheet to one file.
        """
        kept = layout.updated(known_states=(), weights=(), left_out=()).settings()
        kept.pop("default_step", None)
        return kept | without_none({"missing": self.missing})


DEFAULT_READ_OPTIONS = ReadOptions()


def without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
