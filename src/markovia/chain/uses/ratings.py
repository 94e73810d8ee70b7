"""Rating matrices as they are published: no row for default, and a column for withdrawals."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import labelled
from markovia.core.checks import numbers
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.core.types import Floats
from markovia.data.tables.notation import Notation, amounts_in

WITHDRAWN = ("redistribute", "keep")
_IS_WITHDRAWN = re.compile(r"n\.?r\.?|wr|wd|not[ _]?rated|unrated|withdrawn( ratings?)?", re.I)
_IS_FINAL = re.compile(r"d|sd|rd|s?d/s?d|def\.?|default(ed)?|dead|death|died|churn(ed)?", re.I)
_FOOTNOTES = "*†‡§¹²³ "
is_margin = re.compile(
    r"(row |grand )?(totals?|sums?)|summe|gesamt|合计|总计"
    r"|(no\.? of |# ?)?(issuers?|obligors?)( count)?",
    re.I,
).fullmatch
"""Whether a heading is that of a table's totals, and no state."""


def is_withdrawn(state: Any) -> bool:
    return bool(_IS_WITHDRAWN.fullmatch(str(state).rstrip(_FOOTNOTES)))


def needs_no_row(state: Any) -> bool:
    """Whether a state is one that tables leave without a row, since it is never left."""
    return is_withdrawn(state) or bool(_IS_FINAL.fullmatch(str(state).rstrip(_FOOTNOTES)))


def rating_chain(table: Any, withdrawn: str | None = None) -> MarkovChain:
    """The chain of a rating matrix, in per cent or not. Default and NR need no row.

    `read_chain` reads the same from a file.

    Args:
        table: a pandas frame, or {from: {to: probability}}.
        withdrawn: what becomes of a column of withdrawn ratings, such as NR. "redistribute" shares
            it among the rest of each row, as if those issuers fared as the others did. "keep"
            makes it absorbing, as if none of them ever defaulted.

    >>> rating_chain({"B": {"B": 72, "D": 8, "NR": 20}}, "redistribute").transitions
    array([[0.9, 0.1],
           [0. , 1. ]])
    """
    if not (isinstance(table, Mapping) or hasattr(table, "iloc")):
        raise ValueError("a rating matrix is a pandas frame, or {from: {to: probability}}")
    if hasattr(table, "iloc"):
        table = table.loc[[not is_margin(str(name)) for name in table.index]]
        table = table[[name for name in table.columns if not is_margin(str(name))]]
        cells = table.astype(object).fillna("").to_numpy().astype(str).ravel().tolist()
        if np.isnan(amounts := amounts_in(cells, Notation())[0]).any():
            raise ValueError(f"{cells[np.isnan(amounts).argmax()]!r} is not a number")
        table = type(table)(amounts.reshape(table.shape), table.index, table.columns)
    values, names = labelled(table, None, allow_partial=True)
    matrix = numbers(values, "the ratings", 2)
    states, sums = Labels.of(names, len(matrix), "state"), matrix.sum(axis=1)
    for state in (
        s for s, total in zip(states, sums, strict=True) if not (total or needs_no_row(s))
    ):
        raise ValueError(f"the rating {state!r} has no row")
    return completed(matrix / (100 if sums.max() > 10 else 1), states, withdrawn)


def completed(matrix: Floats, states: Labels, withdrawn: str | None) -> MarkovChain:
    """From probabilities, in which the states that have no row have zeros."""
    if withdrawn not in (None, *WITHDRAWN):
        raise UnknownNameError("choice for withdrawn ratings", withdrawn, WITHDRAWN)
    is_empty, is_nr = ~matrix.any(axis=1), np.array(list(map(is_withdrawn, states)))
    chain = MarkovChain(matrix + np.diag(is_empty), states)
    if withdrawn is None and (is_nr & is_empty).any():
        raise ValueError(
            f"the column {listing(states.take(np.flatnonzero(is_nr)).tolist())} holds withdrawn "
            f"ratings, which can halve a probability of default. Pass "
            f"{option('withdrawn', 'redistribute')} if those issuers fare as the others do, or "
            f"{option('withdrawn', 'keep')} to count none of their defaults"
        )
    if withdrawn is None and (is_nr & (matrix.diagonal() == 1)).any():
        note(f"withdrawn ratings never default here, unless {option('withdrawn', 'redistribute')}")
    if withdrawn != "redistribute" or not is_nr.any():
        return chain
    kept = np.flatnonzero(~is_nr)
    return MarkovChain.from_counts(
        chain.transitions[np.ix_(kept, kept)], states.take(kept).tolist()
    )
