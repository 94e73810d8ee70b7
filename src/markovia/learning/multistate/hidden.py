"""Initial models for hidden states, from the full search of a model that takes visits as steps."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from markovia.core.types import Floats, Seed
from markovia.emissions.base import Emissions
from markovia.emissions.composite.coded import measurements
from markovia.engine.exponential import reachable
from markovia.learning import diagnostics
from markovia.learning.fitting import fit
from markovia.learning.multistate.specification import StateSpace
from markovia.learning.reading import is_categorical

MAX_PERMUTED = 4
"""Up to so many hidden states are tried in every order, and more only forwards and backwards."""
ROUGH = 0.1
"""The tolerance of the search, whose result is only a start."""


def hidden_starts(
    space: StateSpace, family: Any, start: Floats | None, is_plain: bool, order_by: Any, seed: Seed
) -> Iterator[tuple[Floats, Emissions]]:
    """Counts of transitions and a family, for each order of the states that the search leaves open.

    That search sees neither the coded states, nor which paths take one jump and which several.
    `is_plain` says that no constraint or formula tells two states apart.
    """
    hidden = np.flatnonzero(space.emitting)
    among, count = np.ix_(hidden, hidden), len(hidden)
    steps = reachable(space.allowed)[among]
    if count > MAX_PERMUTED and (steps & steps.T).sum() > count:
        steps = space.allowed[among] | np.eye(count, dtype=bool)
    first = np.ones(count) if start is None or not start[hidden].any() else start[hidden]
    candidates: Any = (
        permutations(range(count)) if count <= MAX_PERMUTED else (range(count), range(count)[::-1])
    )
    orders, has_symmetry = dict[bytes, list[int]](), False
    for order in map(list, candidates):
        if (steps[np.ix_(order, order)] == steps).all() and (first[order] == first).all():
            whole = np.arange(len(space.states))
            whole[hidden[order]] = hidden
            form = space.allowed[np.ix_(whole, whole)].tobytes() + space.allows[:, whole].tobytes()
            has_symmetry |= form in orders
            orders.setdefault(form if is_plain else bytes(order), order)

    is_coded = space.codes.codes(space.values) >= 0
    data = measurements(space.data, is_coded, not is_categorical(family))
    data = data.replace(times=None, source_rows=None)
    # A name says something of its state, which `fit` checks where the structure cannot decide.
    names = (
        space.states.array[hidden].tolist()
        if has_symmetry or data.known_states is not None
        else None
    )
    with diagnostics.suppressed():
        model = fit(
            data, count, family, states=names, order_by=order_by, transitions="matrix",
            allowed=steps, start=None if start is None else first / first.sum(), seed=seed,
            tolerance=ROUGH,
        ).model  # fmt: skip
    path = model.decode(data).indices
    for order in orders.values():
        shown = np.where(is_coded, space.shown, hidden[np.argsort(order)][path])
        yield space.counts(shown), model.emissions.reordered(np.array(order))
