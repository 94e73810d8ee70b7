"""A cohort's table of values: costs, utilities or revenue, by state and by transition."""

from typing import Any

import numpy as np

from markovia.chain.journeys import state_or_transition
from markovia.chain.uses.cohorts import start_and_rewards
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.data.tables.notation import amounts_in
from markovia.data.tables.table import matching
from markovia.io.matrices import cell_texts, lack_numbers, open_grid
from markovia.io.streams import PathLike


def read_rewards(
    path: PathLike, states: Labels, form: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The `start` and the `rewards` of `run_cohort`. The states may be the rows or the columns."""
    table = open_grid(path, {"header": True} | form)
    texts = cell_texts(table)
    names = list(map(str, states))
    if all(matching(name, names) for name in texts[0, 1:]):
        texts = texts.T
    if texts.shape[1] > 1 and all(matching(name, names) for name in texts[0, 1:]):
        raise ValueError(
            f"{table.title} has states on both sides, so it is no table of values; name another "
            f"file, or another sheet with {option('values_sheet')}"
        )
    is_text = lack_numbers(texts)
    has_states = [any(matching(cell, names) for cell in cells) for cells in texts[1:].T]
    side = int(np.argmax(2 * np.array(has_states) + is_text))
    keys, is_used = texts[1:, side], ~is_text & (np.arange(len(is_text)) != side)
    if to := matching("to", texts[0].tolist()):
        keys, is_used[to] = keys + " > " + texts[1:, to[0]], False
    if not is_used.any():
        raise ValueError(f"{table.title} needs a column of states, and one for each reward")
    if remarks := [texts[0, at] for at in np.flatnonzero(is_text) if at not in (side, *to)]:
        note(f"{table.title}: left out {listing(remarks)}, with no numbers")
    try:
        rows = [state_or_transition(key, states) for key in keys]
    except ValueError as error:
        raise ValueError(f"{table.title}: {error}") from None
    headings, cells = texts[0, is_used].tolist(), texts[1:, is_used].ravel().tolist()
    for name in (name for line in (rows, headings) for name in line if line.count(name) > 1):
        raise ValueError(f"{table.title} has {name!r} twice")
    amounts, ambiguous = amounts_in(cells, table.notation)
    problems = dict.fromkeys(np.flatnonzero(~np.isfinite(amounts)).tolist(), "is not a number")
    if ambiguous is not None:
        problems[ambiguous] = f"may have decimals or thousands; pass {option('decimal')}"
    for at, problem in problems.items():
        place = f"{headings[at % len(headings)]!r} of {keys[at // len(headings)]!r}"
        raise ValueError(f"{table.title}, {place}: {cells[at]!r} {problem}")
    columns = zip(headings, amounts.reshape(len(rows), -1).T.tolist(), strict=True)
    return start_and_rewards({name: dict(zip(rows, own, strict=True)) for name, own in columns})
