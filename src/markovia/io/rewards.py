"""A cohort's table of values: costs, utilities or revenue, by state and by transition."""

import re
from typing import Any

import numpy as np

from markovia.chain.journeys import steps_of
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.data.tables.notation import amounts_in
from markovia.data.tables.table import matching
from markovia.io.matrices import cell_texts, open_grid
from markovia.io.streams import PathLike

_COUNTS = re.compile(r"(start(ing)?|initial)([ _]?counts?)?|counts?|cohort|n", re.I)
_CURRENCY = re.compile(r"\s*[$€£¥]\s*")


def read_rewards(
    path: PathLike, states: Labels, form: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The `start` and the `rewards` of `run_cohort`. The states may be the rows or the columns."""
    table = open_grid(path, {"header": True} | form)
    texts = cell_texts(table)
    if all(matching(name, list(map(str, states))) for name in texts[0, 1:]):
        texts = texts.T
    if len(texts) < 2 or texts.shape[1] < 2:
        raise ValueError(f"{table.title} needs a column of states, and one for each reward")
    if [name.casefold() for name in texts[0, 1:2]] == ["to"]:
        texts[1:, 1] = [f"{source} > {target}" for source, target in texts[1:, :2]]
        texts = texts[:, 1:]
    try:
        keys = [state_or_transition(name, states) for name in texts[1:, 0]]
    except ValueError as error:
        raise ValueError(f"{table.title}: {error}") from None
    for names in (keys, texts[0, 1:].tolist()):
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"{table.title} has {name!r} twice")
    cells = [_CURRENCY.sub("", cell) for cell in texts[1:, 1:].flat]
    amounts, ambiguous = amounts_in(cells, table.notation)
    if not (is_number := np.isfinite(amounts)).all():
        raise ValueError(f"{table.title}: {cells[is_number.argmin()]!r} is not a number")
    if ambiguous is not None:
        raise ValueError(
            f"{table.title}: {cells[ambiguous]!r} may have decimals or thousands; state the "
            f"decimal mark with {option('decimal')}"
        )
    columns = zip(texts[0, 1:], amounts.reshape(len(keys), -1).T.tolist(), strict=True)
    rewards = {name: {k: x for k, x in zip(keys, own, strict=True) if x} for name, own in columns}
    return rewards.pop(next(filter(_COUNTS.fullmatch, rewards), ""), None), rewards


def state_or_transition(text: str, states: Labels) -> Any:
    """The state that is typed, or the pair in "a > b"."""
    names = list(map(str, states))
    found = []
    for word in [text] if matching(text, names) else steps_of(text):
        if len(places := matching(word, names)) != 1:
            raise UnknownNameError("state", word, names)
        found.append(states[places[0]])
    if len(found) not in (1, 2):
        raise ValueError(f"{text!r} is neither a state nor a transition, such as a > b")
    return found[0] if len(found) == 1 else tuple(found)
