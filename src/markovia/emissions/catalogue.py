"""From what a caller says of the emissions to a family of the right shape for the data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.core.labels import Labels, unknown_name
from markovia.core.notes import option
from markovia.emissions.base import Emissions
from markovia.emissions.categorical import Categorical
from markovia.emissions.poisson import Poisson
from markovia.sequences import Sequences
from markovia.sequences.arrays import BadValue, as_numbers


def _gaussian(structure: str) -> Callable[[Sequences, int], Emissions]:
    def build(data, n_states):
        from markovia.emissions.gaussian import Gaussian

        return Gaussian.provisional(data, n_states, structure=structure)

    return build


FAMILIES: dict[str, Callable[[Sequences, int], Emissions]] = {
    "categorical": Categorical.provisional,
    "gaussian": _gaussian("full"),
    "diagonal_gaussian": _gaussian("diagonal"),
    "spherical_gaussian": _gaussian("spherical"),
    "tied_gaussian": _gaussian("tied"),
    "poisson": Poisson.provisional,
}


def provisional(choice: Any, data: Sequences, n_states: int) -> Emissions:
    """`choice` is a name, a class, what `Emissions.using` returns, or None to infer a name."""
    if choice is None:
        choice = inferred(data)
    if isinstance(choice, str):
        name = choice.strip().lower().replace("-", "_").replace(" ", "_")
        if name not in FAMILIES:
            raise unknown_name("family", choice, FAMILIES)
        choice = FAMILIES[name]
    if isinstance(choice, Emissions):
        raise ValueError("emissions= names a family; to start from given parameters use initial=")
    if not callable(choice):
        raise ValueError(f"emissions must be a family's name or class, not {choice!r:.60}")
    found: Emissions = getattr(choice, "provisional", choice)(data, n_states)
    return found


def inferred(data: Sequences) -> str:
    """The family, where the data leaves no doubt: text is symbols, and fractions are measures."""
    try:
        values = as_numbers(data.values)
    except BadValue:
        return "categorical"
    if (np.floor(values) < values).any():
        return "gaussian"
    distinct = Labels.seen_in(values.ravel())
    if len(distinct) <= 2 and values.size == len(values):
        return "categorical"
    if distinct and distinct[0] < 0:
        return "gaussian"
    poisson, categorical, gaussian = (
        option("emissions", name) for name in ("poisson", "categorical", "gaussian")
    )
    raise ValueError(
        f"whole numbers can be counts ({poisson}), codes ({categorical}) "
        f"or measurements ({gaussian}); say which"
    )
