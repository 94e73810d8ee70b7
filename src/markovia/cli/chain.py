"""`markovia chain`: fit, analyse, forecast and simulate a visible chain."""

from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import App, Parameter

import markovia as mk
from markovia.cli import options
from markovia.cli.parsing import parse_assignments, parse_start, parse_states
from markovia.cli.printing import print_note, print_result, wants_json
from markovia.cli.results import write_table
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import MAX_ROWS, Table, cell_text
from markovia.core.errors import listing
from markovia.core.labels import is_missing
from markovia.data.time.steps import ROW
from markovia.io.atomic import check_writable
from markovia.io.formats import TABLE_SUFFIXES, check_format
from markovia.io.streams import suffix_of

MAX_LISTED = 1_000_000
"""The cells of a matrix that --json or --intervals lists. A model file holds any size."""
MAX_SPECTRAL = 1000
"""States above which the measures that take cubic time are left out."""
MAX_ABSORPTION_COLUMNS = 100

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
    snapshots: Annotated[bool | None, Parameter(negative="--jumps")] = None,
    intervals: bool = False,
    tests: bool = False,
    output: options.Output = None,
    reading: options.ReadOptions = options.DEFAULT_READ_OPTIONS,
) -> None:
    """Estimate a chain from sequences of states.

    Args:
        file: The data.
        order: How many earlier steps the next depends on (1 by default), or bic to choose.
        max_order: The highest order that bic considers.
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
    roles: dict[str, Any] = {"weights": weights}
    if times:  # In continuous time no step is absent.
        roles |= {"sort_by": [times, *(reading.sort_by or [])], "default_step": ROW}
    source = reading.read(file, None, "symbols", **roles)
    if source.data.values.size > source.data.n_steps:
        raise ValueError(
            f"{source.table.title} has {source.data.values.shape[1]} columns; name the one that "
            "holds the states with --columns, or pass --wide if each row is a sequence"
        )
    if is_missing(source.data.values[:1]).all() and is_missing(source.data.values).all():
        names = listing(source.layout.columns or source.table.names)
        raise ValueError(f"{source.table.title}: the column {names} has no values")
    with source.locating():
        if times:
            if source.data.times is None:
                raise ValueError(f"{source.table.title}: {times!r} must hold numbers or dates")
            result: Any = mk.fit_continuous_chain(source.data, snapshots=snapshots)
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
    if suffix_of(output or "") in TABLE_SUFFIXES:
        write_table(output, _matrix_columns(result))
    elif output:
        mk.save(result.model, output, reading=reading.to_save(source.layout))
    print_result(record, "\n\n".join(sections))


def _read(path: str, file: options.ChainFile) -> Any:
    return file.read(path, parse_assignments(file.at, "--at", True) if file.at else None)


def _timing(model: Any) -> dict[str, str]:
    """The model's step, or the unit of its rates, if it has one."""
    name = "unit" if hasattr(model, "rates") else "step"
    return {name: value} if (value := getattr(model, name)) not in (None, ROW) else {}


def _time_lines(model: Any) -> list[str]:
    titles = {"unit": "Unit of time", "step": "Time step"}
    return [f"{titles[name]}: {value}" for name, value in _timing(model).items()]


def _fit_record(result: Any) -> dict[str, Any]:
    model = result.model
    names = ("order", "log_likelihood", "n_parameters", "aic", "bic", "exposure", "dead_ends")
    record = {"states": model.states, "start": model.start} | _timing(model)
    record |= (
        {"snapshots": result.snapshots, "notes": result.notes} if hasattr(model, "rates") else {}
    )
    record |= {name: getattr(result, name) for name in names if hasattr(result, name)}
    if wants_json() and max(result.counts.shape) * len(model.states) <= MAX_LISTED:
        name = "rates" if hasattr(model, "rates") else "transitions"
        record |= {name: getattr(model, name), "counts": result.counts}
        record |= {"contexts": result.contexts} if hasattr(result, "contexts") else {}
    return record | ({"orders": vars(result.orders)} if getattr(result, "orders", None) else {})


def _matrix_columns(result: Any) -> dict[str, Any]:
    """The fitted transitions or rates, with a row for each state or context."""
    model = result.model
    if result.counts.shape[0] * result.counts.shape[1] > MAX_LISTED:
        raise ValueError(f"a table lists at most {MAX_LISTED:,} transitions; name a .json file")
    matrix = model.rates if hasattr(model, "rates") else model.transitions
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    contexts = getattr(model, "contexts", [(state,) for state in model.states])
    names = np.array([" → ".join(map(str, context)) for context in contexts], object)
    columns, corner = dict(zip(map(str, model.states), matrix.T, strict=True)), "from"
    while corner in columns:
        corner += "_"
    return {corner: names} | columns


def _interval_table(result: Any, lower: Any, upper: Any) -> Table:
    states = result.model.states
    contexts = getattr(result, "contexts", [(state,) for state in states])

    def text(low: float, high: float) -> str | None:
        return None if np.isnan(low) else f"{cell_text(low)} to {cell_text(high)}"

    cells = [list(map(text, *row)) for row in zip(lower.tolist(), upper.tolist(), strict=True)]
    names = [" → ".join(map(str, context)) for context in contexts]
    return Table("95% intervals", names, states, cells, "from")


@command.command(sort_key=1, alias="analyze")
def analyse(
    chain: str,
    /,
    *,
    target: list[str] | None = None,
    avoid: list[str] | None = None,
    output: options.Output = None,
    file: options.ChainFile = options.DEFAULT_CHAIN_FILE,
) -> None:
    """Describe a chain: its classes, stationary distribution, mixing and hitting times.

    Args:
        chain: A saved model, or a table.
        target: States to reach: a,b. Adds the probability and the mean time from each state.
        avoid: With --target, count only paths that enter none of these first.
        output: Write the table of states here.
    """
    model = _read(chain, file)
    if avoid and not target:
        raise ValueError("--avoid goes with --target")
    observed_states = model.states
    record: dict[str, Any] = {}
    if hasattr(model, "order"):
        record["long_run"] = dict(zip(observed_states, model.long_run().tolist(), strict=True))
        suffixes = [context[-1] for context in model.chain.states]
        model = model.chain.replace(states=[" → ".join(map(str, c)) for c in model.chain.states])
    else:
        suffixes = list(observed_states)

    def ending_in(words: list[str] | None) -> list[Any]:
        chosen = set(parse_states(words or [], observed_states))
        return [name for name, last in zip(model.states, suffixes, strict=True) if last in chosen]

    properties, columns = _properties(model), _state_columns(model)
    if target:
        targets, avoided = ending_in(target), ending_in(avoid)
        columns["hitting probability"] = model.hitting_probabilities(targets, avoided)
        if not avoid:
            columns["hitting time"] = model.hitting_times(targets)
    if output:
        write_table(output, {"state": model.states.array} | columns)
    sections = [_summary(model, properties), _state_table(model.states, columns)]
    if record:
        probabilities = np.array([list(record["long_run"].values())])
        sections.insert(1, str(Table("", ["long run"], observed_states, probabilities)))
    record |= {"states": model.states} | _timing(model) | properties
    for name, values in columns.items():
        if name.startswith("ends in "):
            record.setdefault("absorption_probabilities", {})[name[8:]] = values
        else:
            record[name.replace(" ", "_")] = values
    print_result(record, "\n\n".join(sections))


def _properties(model: Any) -> dict[str, Any]:
    properties = {"irreducible": model.is_irreducible, "recurrent_classes": model.recurrent_classes}
    properties |= {name: getattr(model, name) for name in ("transient_states", "absorbing_states")}
    is_discrete, is_small = hasattr(model, "period"), model.n_states <= MAX_SPECTRAL
    if is_discrete:
        properties["period"] = model.period
    if is_discrete and len(properties["recurrent_classes"]) == 1 and not model.absorbing_states:
        properties["entropy_rate"] = model.entropy_rate()
        if is_small:
            properties |= {"spectral_gap": model.spectral_gap(), "mixing_time": model.mixing_time()}
    if is_small and model.is_irreducible:
        properties["reversible"] = model.is_reversible
        if model.stationary().min() > 1e-100:
            properties["kemeny_constant"] = model.kemeny_constant()
    return properties


def _state_columns(model: Any) -> dict[str, Any]:
    """The columns of the table of states that apply to this chain."""
    classes = model.recurrent_classes
    name = "stationary" if len(classes) == 1 else "stationary in its class"
    columns = {name: model.class_shares(), "return time": model.return_times()}
    if hasattr(model, "rates"):
        columns["holding time"] = model.holding_times()
    if model.transient_states and 1 < len(classes) <= MAX_ABSORPTION_COLUMNS:
        probabilities = model.absorption().probabilities.T
        for members, column in zip(classes, probabilities, strict=True):
            columns[f"ends in {members[0]}{'…' * (len(members) > 1)}"] = column
    if model.transient_states:
        columns["absorption time"] = model.hitting_times(list(model.recurrent_states))
    return columns


def _summary(model: Any, properties: dict[str, Any]) -> str:
    classes = properties["recurrent_classes"]
    lines = [f"{model.n_states:,} states, which all lead to each other"]
    if not properties["irreducible"]:
        named = "; ".join(map(listing, classes[:6])) + "; ..." * (len(classes) > 6)
        lines = [f"{model.n_states:,} states", f"Closed classes ({len(classes):,}): {named}"]
    lines += [
        f"{name.capitalize()} ({len(states):,}): {listing(states)}"
        for name in ("absorbing", "transient")
        if (states := properties[f"{name}_states"])
    ]
    titles = {
        "period": "Period",
        "reversible": "Reversible",
        "spectral_gap": "Spectral gap",
        "mixing_time": "Steps to mix, to within 0.25",
        "entropy_rate": "Entropy rate, in nats",
        "kemeny_constant": "Kemeny's constant",
    }
    for name, title in titles.items():
        if (value := properties.get(name)) is not None:
            text = ("no", "yes")[value] if isinstance(value, bool) else cell_text(value)
            lines.append(f"{title}: {text}")
    return "\n".join(lines + _time_lines(model))


def _state_table(states: Any, columns: dict[str, Any]) -> str:
    cells, title = np.column_stack(list(columns.values())), ""
    if len(states) > 2 * MAX_ROWS:
        order = np.argsort(-cells[:, 0], kind="stable")[:MAX_ROWS]
        title = f"The {MAX_ROWS} most probable of {len(states):,} states; --output writes them all"
        states, cells = [states[at] for at in order], cells[order]
    return str(Table(title, states, list(columns), cells, "state", len(columns) <= 12))


@command.command(sort_key=2)
def forecast(
    chain: str,
    /,
    *,
    start: str | None = None,
    history: list[str] | None = None,
    steps: int = 10,
    interval: float | None = None,
    output: options.Output = None,
    file: options.ChainFile = options.DEFAULT_CHAIN_FILE,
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
    model = _read(chain, file)
    timing, title = _timing(model), "".join(_time_lines(model))
    if hasattr(model, "rates"):
        model = model.at_interval(interval := 1.0 if interval is None else interval)
    elif interval is not None:
        raise ValueError("--interval is for a chain in continuous time")
    distributions = model.forecast(**_initial_condition(model, start, history), steps=steps)
    unit, spacing = ("step", 1) if interval is None else ("time", interval)
    times = np.arange(steps + 1) * spacing
    record = {"states": model.states, f"{unit}s": times, "shares": distributions} | timing
    if output:
        named = dict(zip(map(str, model.states), distributions.T, strict=True))
        while unit in named:
            unit += "_"
        write_table(output, {unit: times} | named)
    labels = [f"{time:.10g}" for time in times.tolist()]
    is_whole = len(model.states) <= 100 and not output
    print_result(record, str(Table(title, labels, model.states, distributions, unit, is_whole)))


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
    output: options.Output = None,
    file: options.ChainFile = options.DEFAULT_CHAIN_FILE,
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
    model, count = _read(chain, file), whole_number(count, "--count", 1, 10**8)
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
    progress.clear()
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
