"""The lumping of states into groups (Kemeny and Snell, 1960)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.chain import matrices
from markovia.chain.matrices import Matrix, group_sums, is_sparse, scale_rows, sparse
from markovia.core.labels import Labels
from markovia.core.types import Floats, Ints, Label

TOLERANCE = 1e-9
"""Flows this close, relatively, are taken to be equal."""


def partition(groups: Any, states: Labels) -> tuple[Labels, Ints]:
    """The names of the groups, and each state's group. A state left out is a group of one."""
    if isinstance(groups, Mapping):
        named = list(groups.items())
    elif np.iterable(groups) and all(map(_is_group, groups := list(groups))):
        named = [(tuple(members), members) for members in groups]
    else:
        raise ValueError("groups must be {name: [states]}, or a list of lists of states")
    group_of = np.full(len(states), -1)
    for number, (name, members) in enumerate(named):
        if not _is_group(members) or not (members := list(members)):
            raise ValueError(f"the group {name!r} must be a list of one or more states")
        for member in members:
            if group_of[at := states.position(member, "state")] not in (-1, number):
                raise ValueError(f"the state {member!r} is in two groups")
            group_of[at] = number
    alone = (group_of < 0).nonzero()[0]
    group_of[alone] = len(named) + np.arange(len(alone))
    names: list[Label] = [name for name, _ in named] + [states[at] for at in alone]
    return Labels.of(names, len(names), "group"), group_of


def _is_group(members: Any) -> bool:
    return np.iterable(members) and not isinstance(members, str)


def lump(matrix: Matrix, group_of: Ints, weights: Floats) -> Matrix:
    """Each group's rows, averaged by `weights` (or evenly, if theirs are 0), summed by group."""
    count = int(group_of.max()) + 1
    weights = np.where(np.bincount(group_of, weights)[group_of] > 0, weights, 1)
    flows = scale_rows(group_sums(matrix, group_of, count), weights)
    flows = matrices.transposed(group_sums(flows.T, group_of, count))
    return matrices.divide_rows(flows, np.bincount(group_of, weights))


def unlumpable_state(matrix: Matrix, group_of: Ints, lumped: Matrix) -> int | None:
    """A state whose transitions to other groups differ from `lumped`; None if strongly lumpable."""
    rows, states = group_sums(matrix, group_of, lumped.shape[0]), np.arange(len(group_of))
    averages = matrices.with_diagonal(lumped, 0)[group_of]
    if is_sparse(rows):
        rows = rows - sparse((rows[states, group_of], (states, group_of)), rows.shape)
    else:
        rows[states, group_of] = 0
    differing = (abs(rows - averages) - TOLERANCE * (rows + averages) > 0).nonzero()[0]
    return int(differing[0]) if len(differing) else None
