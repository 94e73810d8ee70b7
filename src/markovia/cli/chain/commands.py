"""`markovia chain`: fit, analyse, forecast and simulate a visible chain."""

from typing import Any, Literal

from cyclopts import App

from markovia.cli.chain.analysis import analyse
from markovia.cli.chain.inputs import (
    DEFAULT_CHAIN_FILE,
    ChainFile,
    event_times,
    parse_start,
    parse_states,
)
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import end_progress, print_note, print_result, wants_json
from markovia.core.display import Table, cell_text

MAX_LISTED = 1_000_000
"""The cells of a matrix that --json or --intervals lists. A model file holds any size."""

command = App(name="chain", help="Fit, analyse, forecast and simulate a Markov chain.")


@command.command(sort_key=0)
def fit(
    file: str,
    /,
    *,
    order: str = "1",
    max_order: int | None = None,
    smoothing: float = 0.0,
    dead_ends: Literal["stay", "restart"] | None = None,
    weights: str | None = None,
    times: str | None = None,
    intervals: bool = False,
    tests: bool = False,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Estimate a chain from sequences of states.

    Args:
        file: The data.
        order: How many earlier steps the next depends on (1 by default), or bic to choose.
        max_order: The highest order that bic considers.
        smoothing: A pseudo-count added to every transition.
        dead_ends: What a state does if the data never leaves it.
        weights: The column of how much each sequence counts.
        times: The column of when each state was entered; fits rates in continuous time.
        intervals: Show a 95% interval for each transition.
        tests: Test the order, and the homogeneity of the transition probabilities.
        output: Save the model here.
    """
    import markovia as mk

    if times and (order != "1" or max_order or smoothing or dead_ends or tests or reading.wide):
        raise ValueError("--times takes no order, smoothing, rule for dead ends, tests or --wide")
    roles = {"weights": weights} | ({"sort_by": [times, *(reading.sort_by or [])]} if times else {})
    source = reading.read(file, None, "symbols", **roles)
    if source.data.values.size > source.data.n_steps:
        raise ValueError(
            f"{source.table.title} has {source.data.values.shape[1]} columns; name the one that "
            "holds the states with --columns, or pass --wide if each row is a sequence"
        )
    with source.locating():
        if times:
            result: Any = mk.fit_continuous_chain(source.data, event_times(source, times))
        else:
            chosen = int(order) if order.isdecimal() else order
            settings: Any = {"smoothing": smoothing, "dead_ends": dead_ends, "max_order": max_order}
            result = mk.fit_chain(source.data, chosen, **settings)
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
    if output:
        mk.save(result.model, output, reading=reading.to_save(source.layout))
    print_result(record, "\n\n".join(sections))


def _fit_record(result: Any) -> dict[str, Any]:
    model = result.model
    names = ("order", "log_likelihood", "n_parameters", "aic", "bic", "exposure", "dead_ends")
    record = {"states": model.states, "start": model.start}
    record |= {name: getattr(result, name) for name in names if hasattr(result, name)}
    if wants_json() and max(result.counts.shape) * len(model.states) <= MAX_LISTED:
        name = "rates" if hasattr(model, "rates") else "transitions"
        record |= {name: getattr(model, name), "counts": result.counts}
        record |= {"contexts": result.contexts} if hasattr(result, "contexts") else {}
    return record | ({"orders": vars(result.orders)} if getattr(result, "orders", None) else {})


def _interval_table(result: Any, lower: Any, upper: Any) -> Table:
    states = result.model.states
    contexts = getattr(result, "contexts", [(state,) for state in states])
    cells = [
        [
            None if low != low else f"{cell_text(low)} to {cell_text(high)}"
            for low, high in zip(*row, strict=True)
        ]
        for row in zip(lower.tolist(), upper.tolist(), strict=True)
    ]
    names = [" → ".join(map(str, context)) for context in contexts]
    return Table("95% intervals", names, states, cells, "from")


command.command(analyse, sort_key=1, alias="analyze")


@command.command(sort_key=2)
def forecast(
    chain: str,
    /,
    *,
    start: str | None = None,
    history: list[str] | None = None,
    steps: int = 10,
    interval: float | None = None,
    output: Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Print the probability of each state, step by step.

    Args:
        chain: A saved model, or a table.
        start: A state, or probabilities such as a=0.3,b=0.7; by default the chain's own start.
        history: The latest states, oldest first: a,b.
        steps: How many steps ahead; 10 by default.
        interval: In continuous time, the length of a step; 1 by default.
        output: Write the table here.
    """
    import numpy as np

    model = file.read(chain)
    if hasattr(model, "rates"):
        model = model.at_interval(interval := 1.0 if interval is None else interval)
    elif interval is not None:
        raise ValueError("--interval is for a chain in continuous time")
    distributions = model.forecast(**_initial_condition(model, start, history), steps=steps)
    unit, spacing = ("step", 1) if interval is None else ("time", interval)
    times = np.arange(steps + 1) * spacing
    record = {"states": model.states, f"{unit}s": times, "shares": distributions}
    if output:
        from markovia.io.tables.writing import write_table

        named = dict(zip(map(str, model.states), distributions.T, strict=True))
        while unit in named:
            unit += "_"
        write_table(output, {unit: times} | named)
    labels = [f"{time:.10g}" for time in times.tolist()]
    is_whole = len(model.states) <= 100 and not output
    print_result(record, str(Table("", labels, model.states, distributions, unit, is_whole)))


@command.command(sort_key=3)
def simulate(
    chain: str,
    /,
    *,
    steps: int | None = None,
    duration: float | None = None,
    count: int = 1,
    start: str | None = None,
    history: list[str] | None = None,
    seed: int | None = None,
    output: Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Write random sequences as a table.

    Args:
        chain: A saved model, or a table.
        steps: The length of each sequence; 100 by default.
        duration: In continuous time, how long each runs.
        count: How many sequences; 1 by default.
        start: A state, or probabilities such as a=0.3,b=0.7; by default the chain's own start.
        history: The latest states, oldest first: a,b. A sequence begins with the last of them.
        seed: Makes the result repeatable.
        output: Write the table here, not to standard output.
    """
    import numpy as np

    from markovia.core.checks import whole_number
    from markovia.io.tables.writing import write_table

    model, count = file.read(chain), whole_number(count, "--count", 1, 10**8)
    rng = np.random.default_rng(seed if seed is None else whole_number(seed, "--seed"))
    initial = _initial_condition(model, start, history)
    if hasattr(model, "rates") != (duration is not None) or None not in (steps, duration):
        raise ValueError("a chain in continuous time needs --duration, and any other takes --steps")
    if duration is None:
        steps = 100 if steps is None else whole_number(steps, "--steps", 1)
        states = model.sample_paths(count, steps, **initial, seed=rng).ravel()
        lengths, columns = [steps], {"step": np.tile(np.arange(steps), count), "state": states}
    else:
        events = [model.sample(duration, **initial, seed=rng) for _ in range(count)]
        paths, times = zip(*events, strict=True)
        # A closing row says that the last state was still held, which a fit needs to know.
        lengths = [len(path) + 1 for path in paths]
        columns = {
            "time": np.concatenate([np.append(entries, duration) for entries in times]),
            "state": np.concatenate([np.append(path, path[-1:]) for path in paths]),
        }
    if count > 1:
        columns = {"sequence": np.repeat(np.arange(count), lengths)} | columns
    end_progress()
    if output or not wants_json():
        write_table(output, columns)
    if wants_json():
        print_result(columns, "")
    elif output:
        print_note(f"Wrote {len(columns['state']):,} rows to {output}")


def _initial_condition(model: Any, start: str | None, history: list[str] | None) -> dict[str, Any]:
    """The model's `start` argument or, above order 1, its `history`."""
    states = model.states
    if start is not None and history:
        raise ValueError("pass either --start or --history, not both")
    if hasattr(model, "order"):
        if start is not None and "=" in start and start not in map(str, states):
            raise ValueError(f"a chain of order {model.order} takes --history, not probabilities")
        return {"history": parse_states(history or ([] if start is None else [start]), states)}
    return {"start": parse_states(history, states)[-1] if history else parse_start(start, states)}
