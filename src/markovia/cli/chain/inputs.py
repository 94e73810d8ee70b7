"""What the chain commands read: a chain, sequences of states, and a start."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Group, Parameter

import markovia as mk
from markovia.chain.journeys import as_journeys
from markovia.cli.options import FILE_FORMAT, ReadOptions, without_none
from markovia.cli.parsing import parse_amount, parse_assignments, parse_start, parse_states
from markovia.core.errors import listing
from markovia.core.labels import is_missing
from markovia.data.time.steps import ROW
from markovia.io.tables.reading import TableData, table_data
from markovia.saving.models import is_saved_model


@Parameter(name="*", group=Group("Reading the chain", sort_key=50))
@dataclass(frozen=True, kw_only=True)
class ChainFile:
    """How a chain is read from a table.

    Args:
        holds: What the table holds; by default, probabilities whose rows sum to 1. "columns" is
            probabilities whose columns do, and "edges" rows of source, target and perhaps weight.
        withdrawn: What becomes of a column of withdrawn ratings, such as NR: it is shared among the
            rest of each row, or is kept as an absorbing state.
        interval: The length of a step, in the chain's own steps or unit of time, such as 1/12.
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
    withdrawn: Literal["redistribute", "keep"] | None = None
    interval: str | None = None
    at: str | None = None
    damping: float | None = None
    undirected: bool = False
    columns: list[str] | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None

    @property
    def form(self) -> dict[str, Any]:
        return without_none({name: getattr(self, name, None) for name in FILE_FORMAT})

    @property
    def spacing(self) -> float | None:
        return None if self.interval is None else parse_amount(self.interval, "--interval")

    def read(self, path: str, by_period: bool = False) -> Any:
        """The chain in a model file, a matrix or a list of edges. An HMM gives its hidden one."""
        model = self._as_stored(path)
        if isinstance(model, mk.PeriodChain) and not by_period:
            raise ValueError(f"{path} has a matrix for each period; see chain forecast and cohort")
        return at_spacing(model, self.spacing)

    def _as_stored(self, path: str) -> Any:
        form, for_edges = self.form, self.damping is not None or self.undirected or self.columns
        if self.holds == "edges" or (for_edges and self.holds is None):
            form["damping"] = 1.0 if self.damping is None else self.damping
            return mk.read_edges(path, self.columns, directed=not self.undirected, **form)
        if for_edges:
            raise ValueError("--damping, --undirected and --columns go with --holds edges")
        if self.holds is None and is_saved_model(path):
            if self.withdrawn:
                raise ValueError("--withdrawn is for a table of ratings, not for a saved model")
            at = None if self.at is None else parse_assignments(self.at, "--at", may_be_text=True)
            return _saved_chain(path, at)
        if self.at:
            raise ValueError("--at is for a saved model whose transitions follow covariates")
        return mk.read_chain(path, self.holds or "probabilities", withdrawn=self.withdrawn, **form)


DEFAULT_CHAIN_FILE = ChainFile()


def at_spacing(model: Any, spacing: float | None) -> Any:
    if spacing is not None and not hasattr(model, "at_interval"):
        raise ValueError("--interval is for one chain, of order 1 or in continuous time")
    return model if spacing is None else model.at_interval(spacing)


def _saved_chain(path: str, at: dict[str, Any] | None) -> Any:
    model = mk.load(path)
    if at is not None:
        if not getattr(getattr(model, "operator", None), "covariates", None):
            raise ValueError("--at is for a saved model whose transitions follow covariates")
        if getattr(model.operator, "changes", None):
            raise ValueError("these rates change with time, so they make no one chain")
        return model.chain_at(at)
    is_chain = hasattr(model, "stationary") or isinstance(model, mk.PeriodChain)
    if not is_chain and not hasattr(model, "chain"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a chain")
    return model if is_chain else model.chain


def read_states(
    file: str, reading: ReadOptions, weights: str | None, times: str | None = None
) -> TableData:
    """One column of states; or of paths, each of which is then a sequence."""
    roles: dict[str, Any] = {"weights": weights}
    if times:  # In continuous time no step is absent.
        roles |= {"sort_by": [times, *(reading.sort_by or [])], "default_step": ROW}
    if weights and not (times or reading.by or reading.wide):
        # Only paths can have a weight each, since any other rows make one sequence.
        roles = {"covariates": weights}
    source = reading.read(file, None, "symbols", **roles)
    data = source.data
    if data.values.size > data.n_steps:
        raise ValueError(
            f"{source.table.title} has {data.values.shape[1]} columns; name the one that "
            "holds the states with --columns, or pass --wide if each row is a sequence"
        )
    if is_missing(data.values[:1]).all() and is_missing(data.values).all():
        names = listing(source.layout.columns or source.table.names)
        raise ValueError(f"{source.table.title}: the column {names} has no values")
    if "covariates" not in roles:
        return source
    if (journeys := as_journeys(data, *data.covariates.values())) is None:
        return table_data(
            source.table, reading.layout(weights=weights), reading.expect or "symbols"
        )
    return replace(source, layout=source.layout.updated(covariates=()), data=journeys)


def timing(model: Any) -> dict[str, str]:
    """The model's step, or the unit of its rates, if it has one."""
    name = "unit" if hasattr(model, "rates") else "step"
    return {name: value} if (value := getattr(model, name)) not in (None, ROW) else {}


def time_lines(model: Any) -> list[str]:
    titles = {"unit": "Unit of time", "step": "Time step"}
    return [f"{titles[name]}: {value}" for name, value in timing(model).items()]


def initial_condition(model: Any, start: str | None, history: list[str] | None) -> dict[str, Any]:
    """The model's `start` argument or, above order 1, its `history`."""
    states = model.states
    if start is not None and history:
        raise ValueError("pass either --start or --history, not both")
    if hasattr(model, "order"):
        if start is not None and "=" in start and start not in map(str, states):
            raise ValueError(f"a chain of order {model.order} takes --history, not probabilities")
        return {"history": parse_states(history or ([] if start is None else [start]), states)}
    return {"start": parse_states(history, states)[-1] if history else parse_start(start, states)}


def start_line(model: Any, initial: dict[str, Any]) -> list[str]:
    """What a forecast assumes, if it is given no start."""
    if initial.get("start") is not None or initial.get("history"):
        return []
    origin = "equal shares" if np.ptp(model.start) == 0 else "the chain's own: where its data began"
    return [f"With no --start, step 0 is {origin}"]
