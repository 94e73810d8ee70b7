"""How the `chain` commands read a chain, and the states that are typed after an option."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from markovia.core.labels import Labels
    from markovia.core.types import Floats
    from markovia.io.tables.reading import TableData

_FORMAT = ("encoding", "sheet", "separator", "decimal", "header")


@Parameter(name="*", group=Group("Reading the chain", sort_key=50))
@dataclass(frozen=True, kw_only=True)
class ChainFile:
    """How a chain is read from a table.

    Args:
        holds: What the table holds; by default, probabilities whose rows sum to 1. "columns" is
            probabilities whose columns do, and "edges" rows of source, target and perhaps weight.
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
    damping: float | None = None
    undirected: bool = False
    columns: list[str] | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None

    def read(self, path: str) -> Any:
        """The chain in a model file, a matrix or a list of edges. An HMM gives its hidden one."""
        from markovia.io.matrices import read_chain, read_edges
        from markovia.io.streams import suffix_of

        form = {name: value for name in _FORMAT if (value := getattr(self, name)) is not None}
        for_edges = self.damping is not None or self.undirected or self.columns
        if self.holds == "edges" or (for_edges and self.holds is None):
            damping = 1.0 if self.damping is None else self.damping
            return read_edges(
                path, self.columns, directed=not self.undirected, damping=damping, **form
            )
        if for_edges:
            raise ValueError("--damping, --undirected and --columns go with --holds edges")
        if self.holds is None and (suffix_of(path) == ".json" or _is_saved_model(path)):
            return _saved_chain(path)
        return read_chain(path, self.holds or "probabilities", **form)


DEFAULT_CHAIN_FILE = ChainFile()


def _is_saved_model(path: str) -> bool:
    from markovia.io.streams import open_bytes

    if not Path(path).is_file():
        return False
    with open_bytes(path) as stream:
        return b"".join(stream.read(64).split()).startswith(b'{"format"')


def _saved_chain(path: str) -> Any:
    import markovia as mk

    model = mk.load(path)
    if not hasattr(model, "stationary") and not hasattr(model, "chain"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a chain")
    return model if hasattr(model, "stationary") else model.chain


def parse_states(words: list[str], states: "Labels") -> list[Any]:
    """The states that were typed, singly or with commas between them."""
    from markovia.core.errors import UnknownNameError

    by_text = {str(state): state for state in states}
    parts = [part for word in words for part in ([word] if word in by_text else word.split(","))]
    for part in parts:
        if part not in by_text and part.strip() not in by_text:
            raise UnknownNameError("state", part, by_text)
    return [by_text[part if part in by_text else part.strip()] for part in parts]


def parse_start(text: str | None, states: "Labels") -> "Floats | None":
    """A distribution, from a state, from a=30,b=70, or from a number for every state."""
    import numpy as np

    from markovia.chain.states import per_state, start_vector
    from markovia.data.tables.notation import number

    if text is None:
        return None
    if text in map(str, states) or not ("," in text or "=" in text):
        return start_vector(parse_states([text], states)[0], states)
    names, _, words = zip(*(part.rpartition("=") for part in text.split(",")), strict=True)
    amounts = [number(word.strip().removesuffix("%")) for word in words]
    if None in amounts or any(names) != all(names) or len(set(names)) not in (1, len(names)):
        raise ValueError(f"--start takes a state, or probabilities as in a=0.3,b=0.7, not {text!r}")
    named = parse_states(list(names), states) if all(names) else []
    if len(set(named)) < len(named):
        raise ValueError("--start names a state twice")
    values = dict(zip(named, amounts, strict=True)) if named else amounts
    vector = per_state(values, states, "--start")
    return start_vector(vector / 100 if np.isclose(vector.sum(), 100, 1e-3) else vector, states)


def event_times(source: "TableData", column: str) -> "Floats":
    """(rows,) a column of numbers, or of dates as days."""
    from markovia.data.tables.notation import is_number
    from markovia.data.tables.ordering import sort_keys
    from markovia.data.tables.table import text_of

    table = source.table
    at = next(iter(table.select([column]).values()))
    keys = sort_keys(table, at, source.layout.date_order)
    if keys.dtype.kind not in "fiu" or table.typed(at) is not None:
        return keys
    from markovia.data.tables.dates import is_time

    first = text_of(table.cells(at).distinct[0]).strip()
    if not is_number(first) and not is_time(first):
        raise table.error(0, at, f"{first!r:.60} is not a number or a date")
    return keys if is_number(first) else keys.astype("timedelta64[us]")
