"""Chains made from a chain: run backwards, or with its states merged."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.chain.matrices import (
    Matrix,
    divide_rows,
    group_sums,
    is_sparse,
    scale_rows,
    sparse,
    with_diagonal,
)
from markovia.core.labels import Labels
from markovia.core.types import Floats, Ints, Label

SAME = 1e-9
"""Flows this close, relatively, are taken to be equal."""
TINY = 1e-290
"""Below this, underflow may have changed a flow."""


def _mismatch(first: Matrix, second: Matrix) -> Matrix:
    return abs(first - second) - SAME * (first + second)


def is_balanced(matrix: Matrix, shares: Floats) -> bool:
    """Whether the stationary flow between any two states is the same in both directions."""
    flows = scale_rows(matrix, shares)
    return bool((flows * (1 - SAME) - flows.T).max() <= TINY)


def reversed_matrix(matrix: Matrix, shares: Floats) -> Matrix:
    """The probabilities or rates with time run backwards. Every share must be above 0."""
    flows = scale_rows(matrix, shares).T
    return divide_rows(sparse(flows) if is_sparse(flows) else flows, shares)


def partition(groups: Any, states: Labels) -> tuple[Labels, Ints]:
    """The names of the groups, and each state's group. A state that is left out stays alone."""
    if isinstance(groups, Mapping):
        named = list(groups.items())
    elif np.iterable(groups) and all(map(_is_group, groups := list(groups))):
        named = [(tuple(members), members) for members in groups]
    else:
        raise ValueError("groups must be {name: [states]}, or a list of lists of states")
    owners = np.full(len(states), -1)
    for number, (name, members) in enumerate(named):
        if not _is_group(members) or not (members := list(members)):
            raise ValueError(f"the group {name!r} must be a list of one or more states")
        for member in members:
            if owners[at := states.position(member, "state")] not in (-1, number):
                raise ValueError(f"the state {member!r} is in two groups")
            owners[at] = number
    alone = (owners < 0).nonzero()[0]
    owners[alone] = len(named) + np.arange(len(alone))
    names: list[Label] = [name for name, _ in named] + [states[at] for at in alone]
    return Labels.of(names, len(names), "group"), owners


def _is_group(members: Any) -> bool:
    return np.iterable(members) and not isinstance(members, str)


def lumped(matrix: Matrix, owners: Ints, weights: Floats) -> Matrix:
    """Moves between groups: the average of their members' rows, by these weights."""
    count = int(owners.max()) + 1
    flows = scale_rows(group_sums(matrix, owners, count), weights)
    merged = group_sums(flows.T, owners, count).T
    return divide_rows(
        sparse(merged) if is_sparse(merged) else merged, np.bincount(owners, weights)
    )


def misfit(matrix: Matrix, owners: Ints, merged: Matrix) -> int | None:
    """A state that leaves its group otherwise than `merged` says; None if the lumping is exact."""
    count, everyone = merged.shape[0], np.arange(len(owners))
    own, average = group_sums(matrix, owners, count), with_diagonal(merged, np.zeros(count))[owners]
    if is_sparse(own):
        own = own - sparse((own[everyone, owners], (everyone, owners)), own.shape)
    else:
        own[everyone, owners] = 0
    wrong = (_mismatch(own, average) > 0).nonzero()[0]
    return int(wrong[0]) if len(wrong) else None
