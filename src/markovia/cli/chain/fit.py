"""`markovia chain fit` and `matrix`: a chain's transitions, from data or from a file."""

from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

import markovia as mk
from markovia.cli import options
from markovia.cli.chain.inputs import (
    DEFAULT_CHAIN_FILE,
    ChainFile,
    read_states,
    timing,
)
from markovia.cli.parsing import parse_symbols
from markovia.cli.printing import print_result, wants_json
from markovia.cli.results import write_table
from markovia.core.display import Table, cell_text
from markovia.data.tables.table import unused_names
from markovia.io.atomic import check_writable
from markovia.io.formats import TABLE_SUFFIXES, check_format
from markovia.io.streams import suffix_of

MAX_LISTED = 1_000_000
"""The cells of a matrix that --json or --intervals lists. A model file holds any size."""


def fit(
    file: str,
    /,
    *,
    order: str = "1",
    max_order: int | None = None,
    states: str | None = None,
    by_period: bool = False,
    smoothing: float = 0.0,
    dead_ends: Literal["stay", "restart"] | None = None,
    weights: str | None = None,
    times: str | None = None,
    snapshots: Annotated[bool | None, Parameter(negative="--jumps")] = None,
    intervals: bool = False,
    tests: bool = False,
    output: options.Output = None,
    reading: options.ReadOptions = options.DEFAULT_READ_OPTIONS,
) -> None:
    """Estimate a chain from sequences of states.

    Args:
        file: The data: a state in each row, or a path such as a > b > c.
        order: How many earlier steps the next depends on (1 by default), or bic to choose.
        max_order: The highest order that bic considers.
        states: All the states, in the order in which to show them: low,middle,high.
        by_period: Fit a matrix for each step since a sequence began, as for a cohort.
        smoothing: A pseudo-count added to every transition.
        dead_ends: What a state does if the data never leaves it.
        weights: The column of how much each sequence counts.
        times: The column of when each state was entered or seen; fits rates in continuous time.
        snapshots: With --times, whether jumps may pass unseen between the rows, or every jump is
            listed at its time. By default the rows are snapshots if states repeat.
        intervals: Show a 95% interval for each transition.
        tests: Test the order, and the homogeneity of the transition probabilities.
        output: Save the model here (.json), or only its matrix (.csv, .xlsx, .parquet).
    """
    check_format(output, "a chain", ".json", *TABLE_SUFFIXES)
    check_writable(output, file)
    if times and (order != "1" or max_order or smoothing or dead_ends or tests or reading.wide):
        raise ValueError("--times takes no order, smoothing, rule for dead ends, tests or --wide")
    if snapshots is not None and not times:
        raise ValueError("--snapshots and --jumps go with --times")
    if by_period and (times or order != "1" or smoothing or dead_ends or tests or intervals):
        raise ValueError(
            "--by-period takes no times, order, smoothing, dead ends, tests or intervals"
        )
    source = read_states(file, reading, weights, times)
    names = parse_symbols(states, source.data.values) if states else None
    with source.locating():
        if times:
            if source.data.times is None:
                raise ValueError(f"{source.table.title}: {times!r} must hold numbers or dates")
            result: Any = mk.fit_continuous_chain(source.data, snapshots=snapshots, states=names)
        elif by_period:
            result = mk.fit_chain_by_period(source.data, states=names)
            _keep(result, output, reading.to_save(source.layout))
            print_result(_matrix_record(result), str(result))
            return
        else:
            chosen = int(order) if order.isdecimal() else order
            settings: Any = {"smoothing": smoothing, "dead_ends": dead_ends, "max_order": max_order}
            result = mk.fit_chain(source.data, chosen, states=names, **settings)
    record, sections = _fit_record(result), [str(result)]
    if intervals:
        if result.counts.shape[0] * result.counts.shape[1] > MAX_LISTED:
            raise ValueError(f"--intervals lists at most {MAX_LISTED:,} transitions")
        record["lower"], record["upper"] = bounds = result.intervals()
        sections.append(str(_interval_table(result, *bounds)))
    if tests:
        results = {
            "order": mk.order_test(source.data, result.order),
            "homogeneity": mk.homogeneity_test(source.data, result.order),
        }
        record["tests"] = {name: test._asdict() for name, test in results.items()}
        parts = "sequences" if source.data.n_sequences > 1 else "halves"
        claims = [f"order {result.order} is enough", f"the {parts} are alike"]
        columns = ["chi-square", "degrees of freedom", "p-value"]
        cells = [test[1:] for test in results.values()]
        sections.append(str(Table("A small p-value rejects the claim", claims, columns, cells)))
    _keep(result.model, output, reading.to_save(source.layout))
    print_result(record, "\n\n".join(sections))


def matrix(
    chain: str, /, *, output: options.Output = None, file: ChainFile = DEFAULT_CHAIN_FILE
) -> None:
    """Print a chain's matrix as it is read, or for another --interval, such as 1/12 of a year.

    Args:
        chain: A saved model, or a table.
        output: Save the model here (.json), or only its matrix (.csv, .xlsx, .parquet).
    """
    check_format(output, "a chain", ".json", *TABLE_SUFFIXES)
    check_writable(output, chain)
    _keep(model := file.read(chain, by_period=True), output, None)
    print_result(_matrix_record(model), str(model))


def _keep(model: Any, output: str | None, reading: Any) -> None:
    if suffix_of(output or "") in TABLE_SUFFIXES:
        write_table(output, _matrix_columns(model))
    elif output:
        mk.save(model, output, reading=reading)


def _matrix_record(model: Any) -> dict[str, Any]:
    name = "rates" if hasattr(model, "rates") else "transitions"
    return {"states": model.states, name: _listed(model) if wants_json() else None} | timing(model)


def _listed(model: Any) -> Any:
    from markovia.chain.matrices import dense

    values = model.rates if hasattr(model, "rates") else model.transitions
    if np.prod(values.shape) > MAX_LISTED:
        raise ValueError(f"a table lists at most {MAX_LISTED:,} transitions; name a .json file")
    return dense(values, "a table")


def _fit_record(result: Any) -> dict[str, Any]:
    model = result.model
    names = ("order", "log_likelihood", "n_parameters", "aic", "bic", "exposure", "dead_ends")
    record = {"states": model.states, "start": model.start} | timing(model)
    record |= (
        {"snapshots": result.snapshots, "notes": result.notes} if hasattr(model, "rates") else {}
    )
    record |= {name: getattr(result, name) for name in names if hasattr(result, name)}
    if wants_json() and max(result.counts.shape) * len(model.states) <= MAX_LISTED:
        name = "rates" if hasattr(model, "rates") else "transitions"
        record |= {name: getattr(model, name), "counts": result.counts}
        record |= {"contexts": result.contexts} if hasattr(result, "contexts") else {}
    return record | ({"orders": vars(result.orders)} if getattr(result, "orders", None) else {})


def _matrix_columns(model: Any) -> dict[str, Any]:
    """The transitions or rates, with a row for each state or context, in each period."""
    values = _listed(model)
    contexts = getattr(model, "contexts", [(state,) for state in model.states])
    names = np.array([" → ".join(map(str, context)) for context in contexts], object)
    index = {"from": names}
    if values.ndim == 3:
        periods = np.arange(1, len(values) + 1).repeat(len(names))
        index, values = {"period": periods, "from": np.tile(names, len(values))}, np.vstack(values)
    columns = dict(zip(map(str, model.states), values.T, strict=True))
    return unused_names(index, columns) | columns


def _interval_table(result: Any, lower: Any, upper: Any) -> Table:
    states = result.model.states
    contexts = getattr(result, "contexts", [(state,) for state in states])

    def text(low: float, high: float) -> str | None:
        return None if np.isnan(low) else f"{cell_text(low)} to {cell_text(high)}"

    cells = [list(map(text, *row)) for row in zip(lower.tolist(), upper.tolist(), strict=True)]
    names = [" → ".join(map(str, context)) for context in contexts]
    return Table("95% intervals", names, states, cells, "from")
