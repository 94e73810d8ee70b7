"""`markovia chain forecast`, `shares`, `passage` and `simulate`: what a chain does next."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import markovia as mk
from markovia.cli import options
from markovia.cli.chain.inputs import (
    DEFAULT_CHAIN_FILE,
    ChainFile,
    at_spacing,
    initial_condition,
    read_states,
    start_line,
    time_lines,
    timing,
)
from markovia.cli.parsing import parse_states, parse_symbols
from markovia.cli.printing import print_note, print_result, wants_json
from markovia.cli.results import check_output, write_table
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.errors import listing
from markovia.core.types import Floats
from markovia.data.tables.table import unused_names


def forecast(
    chain: str,
    /,
    *,
    start: str | None = None,
    history: list[str] | None = None,
    steps: int = 10,
    output: options.Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Print the probability of each state, step by step.

    Args:
        chain: A saved model, or a table.
        start: A state, or probabilities such as a=0.3,b=0.7; by default the chain's own start.
        history: The latest states, oldest first: a,b.
        steps: How many steps ahead; 10 by default.
        output: Write the table here.
    """
    check_output(output, chain)
    model, lines, record = _stepped(chain, file, by_period=True)
    initial = initial_condition(model, start, history)
    warnings.filterwarnings("ignore", "with no --start")  # The title says it.
    shares = model.forecast(**initial, steps=steps)
    _show("shares", shares, model.states, lines + start_line(model, initial), record, output)


def passage(
    chain: str,
    /,
    *,
    target: list[str] | None = None,
    steps: int = 10,
    output: options.Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Print the probability of reaching a state by each step: of default, by year and rating.

    Args:
        chain: A saved model, or a table.
        target: The states to reach: a,b. By default the absorbing ones, other than NR.
        steps: How many steps ahead; 10 by default.
        output: Write the table here.
    """
    from markovia.chain.uses.ratings import is_withdrawn

    check_output(output, chain)
    model, lines, record = _stepped(chain, file, by_period=False)
    if hasattr(model, "order"):
        raise ValueError("chain passage takes a chain of order 1; see chain analyse --target")
    ends = model.absorbing_states
    targets = parse_states(target or [], model.states) or [s for s in ends if not is_withdrawn(s)]
    if not targets:
        raise ValueError("no state is absorbing, so name those to reach with --target")
    kept = [at for at, state in enumerate(model.states) if state not in {*targets, *ends}]
    probabilities = model.passage_probabilities(targets, steps)[:, kept]
    lines.append(f"The probability of having reached {listing(targets)}, from each state")
    origins = [model.states[at] for at in kept]
    _show("probabilities", probabilities, origins, lines, record | {"targets": targets}, output)


def _stepped(path: str, file: ChainFile, by_period: bool) -> tuple[Any, list[str], dict[str, Any]]:
    """The chain in steps of --interval; and its unit of time, in words and as a record."""
    stored = replace(file, interval=None).read(path, by_period)
    spacing = 1.0 if file.spacing is None and hasattr(stored, "rates") else file.spacing
    record = timing(stored) | {"interval": spacing}
    return at_spacing(stored, spacing), time_lines(stored), record


def _show(
    name: str, rows: Floats, states: Any, lines: list[str], record: Any, output: str | None
) -> None:
    """A row for now and for each step, and a column for each state."""
    spacing = record.pop("interval")
    unit, times = "step" if spacing is None else "time", np.arange(len(rows)) * (spacing or 1)
    if output:
        named = dict(zip(map(str, states), rows.T, strict=True))
        write_table(output, unused_names({unit: times}, named) | named)
    labels = [f"{time:.6g}" if spacing else time for time in times.tolist()]
    table = Table("\n".join(lines), labels, states, rows, unit, len(states) <= 100 and not output)
    print_result({"states": states, f"{unit}s": times, name: rows} | record, str(table))


def shares(
    file: str,
    /,
    *,
    steps: int = 10,
    states: str | None = None,
    level: float = 0.95,
    weights: str | None = None,
    output: options.Output = None,
    reading: options.ReadOptions = options.DEFAULT_READ_OPTIONS,
) -> None:
    """Forecast market shares from each customer's last purchase, with intervals.

    Args:
        file: The purchases. Name each customer with --by.
        steps: How many purchases ahead, or steps of regular times; 10 by default.
        states: All the brands, in the order in which to show them.
        level: The probability of the intervals; 0.95 by default.
        weights: The column of how much each customer counts.
        output: Write the table here.
    """
    check_output(output, file)
    source = read_states(file, reading, weights)
    names = parse_symbols(states, source.data.values) if states else None
    with source.locating():
        result = mk.forecast_shares(source.data, steps, states=names, level=level)
    if output:
        write_table(output, result.table())
    record = {name: value for name, value in vars(result).items() if name != "chain"}
    print_result({"states": result.chain.states} | record, str(result))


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
    model, count = file.read(chain), whole_number(count, "--count", 1, 10**8)
    rng = np.random.default_rng(seed if seed is None else whole_number(seed, "--seed"))
    initial = initial_condition(model, start, history)
    if hasattr(model, "rates") != (duration is not None) or None not in (steps, duration):
        raise ValueError("a chain in continuous time needs --duration, and any other takes --steps")
    if duration is None:
        steps = 100 if steps is None else whole_number(steps, "--steps", 1)
        states = model.sample_paths(count, steps, **initial, seed=rng).ravel()
        lengths, columns = (
            [steps],
            {"step": np.tile(np.arange(1, steps + 1), count), "state": states},
        )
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
        columns = {"sequence": np.repeat(np.arange(1, count + 1), lengths)} | columns
    progress.clear()
    if output or not wants_json():
        write_table(output, columns)
    if wants_json():
        print_result(columns, "")
    elif output:
        print_note(f"Wrote {len(columns['state']):,} rows to {output}")
