"""The options that say how a file is read: as data, or as a chain."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import markovia as mk
from markovia.core import progress
from markovia.data.tables.layout import Expected, Layout
from markovia.io.streams import local_path, open_bytes, suffix_of
from markovia.io.tables.reading import TableData, read_table_data

Output = Annotated[str | None, Parameter(name=("--output", "-o"))]
Saved = Mapping[str, Any] | None
"""The settings for reading that a model file keeps."""

_FILE_FORMAT = ("encoding", "sheet", "separator", "decimal", "missing", "header")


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
        settings = {**(saved or {}), **_without_none(asdict(self)), **_without_none(roles)}
        ignored = (*_FILE_FORMAT, "expect")
        return Layout().updated(**{k: v for k, v in settings.items() if k not in ignored})

    def form(self, saved: Saved = None) -> dict[str, Any]:
        """The arguments of `read` that describe the file's format."""
        settings = {**(saved or {}), **_without_none(asdict(self))}
        return {name: settings[name] for name in _FILE_FORMAT if name in settings}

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
        return kept | _without_none({"missing": self.missing})


@Parameter(name="*", group=Group("Reading the chain", sort_key=50))
@dataclass(frozen=True, kw_only=True)
class ChainFile:
    """How a chain is read from a table.

    Args:
        holds: What the table holds; by default, probabilities whose rows sum to 1. "columns" is
            probabilities whose columns do, and "edges" rows of source, target and perhaps weight.
        at: For a model with covariates, the values at which they stay, as sex=1,age=50.
        damping: For edges: the probability of following one, not teleporting; 0.85 is PageRank.
        undirected: For edges: each goes both ways.
        columns: For edges: the source, target and weight columns.
        header: For edges: whether the file has a row of column names.
        encoding: The text's encoding, such as utf-8, gbk or cp1252.
        sheet: The sheet of a workbook.
        separator: The character between cells, or tab, or space.
        decimal: The decimal mark.
    """

    holds: Literal["probabilities", "columns", "counts", "rates", "edges"] | None = None
    at: str | None = None
    damping: float | None = None
    undirected: bool = False
    columns: list[str] | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None

    def read(self, path: str, at: dict[str, Any] | None = None) -> Any:
        """The chain in a model file, a matrix or a list of edges. An HMM gives its hidden one."""
        form = _without_none({name: getattr(self, name, None) for name in _FILE_FORMAT})
        for_edges = self.damping is not None or self.undirected or self.columns
        if self.holds == "edges" or (for_edges and self.holds is None):
            form["damping"] = 1.0 if self.damping is None else self.damping
            return mk.read_edges(path, self.columns, directed=not self.undirected, **form)
        if for_edges:
            raise ValueError("--damping, --undirected and --columns go with --holds edges")
        if self.holds is None and (suffix_of(path) == ".json" or _is_saved_model(path)):
            return _saved_chain(path, at)
        if self.at:
            raise ValueError("--at is for a saved model whose transitions follow covariates")
        return mk.read_chain(path, self.holds or "probabilities", **form)


DEFAULT_READ_OPTIONS = ReadOptions()
DEFAULT_CHAIN_FILE = ChainFile()


def _is_saved_model(path: str) -> bool:
    if not local_path(path).is_file():
        return False
    with open_bytes(path) as stream:
        return b"".join(stream.read(64).split()).startswith(b'{"format"')


def _saved_chain(path: str, at: dict[str, Any] | None) -> Any:
    model = mk.load(path)
    if at is not None:
        if not getattr(getattr(model, "operator", None), "covariates", None):
            raise ValueError("--at is for a saved model whose transitions follow covariates")
        if getattr(model.operator, "changes", None):
            raise ValueError("these rates change with time, so they make no one chain")
        return model.chain_at(at)
    if not hasattr(model, "stationary") and not hasattr(model, "chain"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a chain")
    return model if hasattr(model, "stationary") else model.chain


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
