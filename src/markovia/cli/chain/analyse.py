"""`markovia chain analyse`."""

from typing import Any

import numpy as np

from markovia.cli import options
from markovia.cli.chain.inputs import DEFAULT_CHAIN_FILE, ChainFile, time_lines, timing
from markovia.cli.parsing import parse_states
from markovia.cli.printing import print_result
from markovia.cli.results import write_table
from markovia.core.display import MAX_ROWS, Table, cell_text
from markovia.core.errors import listing

MAX_SPECTRAL = 1000
"""States above which the measures that take cubic time are left out."""
MAX_ABSORPTION_COLUMNS = 100


def analyse(
    chain: str,
    /,
    *,
    target: list[str] | None = None,
    avoid: list[str] | None = None,
    output: options.Output = None,
    file: ChainFile = DEFAULT_CHAIN_FILE,
) -> None:
    """Describe a chain: its classes, stationary distribution, mixing and hitting times.

    Args:
        chain: A saved model, or a table.
        target: States to reach: a,b. Adds the probability and the mean time from each state.
        avoid: With --target, count only paths that enter none of these first.
        output: Write the table of states here.
    """
    model = file.read(chain)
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
    record |= {"states": model.states} | timing(model) | properties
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
    return "\n".join(lines + time_lines(model))


def _state_table(states: Any, columns: dict[str, Any]) -> str:
    cells, title = np.column_stack(list(columns.values())), ""
    if len(states) > 2 * MAX_ROWS:
        order = np.argsort(-cells[:, 0], kind="stable")[:MAX_ROWS]
        title = f"The {MAX_ROWS} most probable of {len(states):,} states; --output writes them all"
        states, cells = [states[at] for at in order], cells[order]
    return str(Table(title, states, list(columns), cells, "state", len(columns) <= 12))
