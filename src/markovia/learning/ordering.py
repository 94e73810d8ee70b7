"""The order of a fit's states, which the likelihood cannot settle (label switching)."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.learning.em.driver import EMRun
from markovia.learning.naming import Key, rises_plainly, state_moments
from markovia.learning.priors import Prior, PriorChoice
from markovia.learning.specification import ModelSpecification

DECISIVE = 3.0
"""The log posterior odds by which a given start or prior must prefer an order, to settle it."""


class Constraints(NamedTuple):
    """All that tells states apart before any is fitted."""

    allowed: Bools
    """(states, states)"""
    pinned: Floats
    """(states, any) what settles a state: that it is known, cannot start, or has its own prior."""
    leanings: Floats
    """(states, any) what only leans towards an order: a fixed start, or pseudo-counts."""

    @classmethod
    def of(cls, blueprint: ModelSpecification, data: Sequences, prior: PriorChoice = None) -> Self:
        """From the model that was asked for, the known states in `data`, and a given prior."""
        states, prior = blueprint.states, prior if isinstance(prior, Prior) else Prior()
        known = () if data.known_states is None else Labels.seen_in(data.known_states)
        start = np.ones(len(states)) if blueprint.start is None else blueprint.start
        pinned: list[Any] = [
            [at if each in known else -1 for at, each in enumerate(states)],
            start > 0,
        ]
        leanings = [start, prior.start]
        (pinned if np.ndim(prior.emissions) == 2 else leanings).append(prior.emissions)
        counts = np.asarray(prior.transitions, np.float64)
        is_even = not counts.ndim or np.array_equal(
            counts, np.where(np.eye(len(counts)), counts[0, 0], counts[0, -1])
        )
        leanings.append(0 if is_even else np.arange(len(states)))

        def side_by_side(parts: list[Any]) -> Floats:
            return np.column_stack([np.asarray(each, float) for each in parts if np.ndim(each)])

        return cls(blueprint.allowed, side_by_side(pinned), side_by_side(leanings))

    def groups(self, with_leanings: bool = True) -> Ints:
        """(states,) equal for two states that can swap places."""
        count = len(self.allowed)
        own = self.allowed.diagonal(), self.pinned, self.leanings * with_leanings
        groups = np.arange(count)
        # Twins have equal rows and columns, once the diagonal holds what lies between them.
        for between in (False, True):
            pairs = np.where(np.eye(count, dtype=bool), between, self.allowed)
            rows = np.column_stack((np.packbits(pairs, 1), np.packbits(pairs.T, 1), *own))
            firsts: dict[bytes, int] = {}
            twins = [firsts.setdefault(row.tobytes(), at) for at, row in enumerate(rows)]
            groups = np.minimum(groups, twins)
        return groups

    def classes(self) -> Ints:
        """(states,) equal for twins, and for states that lie alike, as those of a cycle do."""
        rows, count = np.column_stack((self.pinned, self.allowed.diagonal())), 0
        while True:  # Colour refinement.
            classes = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
            if count == (count := classes.max() + 1):
                return classes
            members = np.eye(count)[classes]
            rows = np.column_stack((classes, self.allowed @ members, self.allowed.T @ members))

    def sorting(self, keys: Floats, with_leanings: bool) -> Ints:
        """The order that sorts (states, any) keys; or if that breaks a constraint, each group's."""
        order, groups = np.lexsort(keys.T[::-1]), self.groups(with_leanings)
        own = np.column_stack((self.pinned, self.leanings * with_leanings))
        if (own[order] == own).all() and (self.allowed[np.ix_(order, order)] == self.allowed).all():
            return order
        within = np.empty_like(order)
        within[groups.argsort(kind="stable")] = order[groups[order].argsort(kind="stable")]
        return within


def put_in_order(
    run: EMRun,
    constraints: Constraints,
    key: Key | None = None,
    names: Any = None,
    limits: tuple[int, float] = (0, 0),
) -> bool:
    """Order the states of a run. False if it is unclear whose `names` are whose: they get none."""
    # Numbers say nothing of a state, so they cannot land on a wrong one.
    is_named = any(isinstance(name, str) for name in names or ())
    is_clear = True
    if key is not None or (is_named and not has_fixed_states(run.model.emissions)):
        is_clear = _follow(run, constraints, key, limits)
    if not is_clear or not (key or is_named):
        order = constraints.sorting(run.model.emissions.sort_keys(), with_leanings=True)
        states = run.model.states if is_clear else range(len(order))
        if (np.diff(order) < 0).any() or not is_clear:
            run.relabel(run.model.reordered(order).replace(states=states))
    return is_clear


def _follow(
    run: EMRun, constraints: Constraints, key: Key | None, limits: tuple[int, float]
) -> bool:
    """Order by `key`, or else by the mean; whether that is sure to be what the caller meant."""
    model, classes = run.model, constraints.classes()
    if key is None and len(set(classes)) == len(classes):
        return True
    moments = state_moments(model, run.source)
    keys = (key or Key()).of(model, moments)
    order = constraints.sorting(keys[:, None], with_leanings=False)
    n_groups = len(set(constraints.groups(with_leanings=False)))
    if key is not None and n_groups == len(order) and (np.diff(keys[order]) < 0).any():
        raise ValueError(
            f"{option('order_by')} cannot be followed: the known states, the start or the "
            "allowed transitions settle the order of the states, and they lie in another"
        )
    is_leaning = len(set(constraints.groups())) > n_groups
    if key is None and is_leaning and _is_settled_by_leanings(run, constraints, order, limits):
        return True
    if (np.diff(order) < 0).any():
        run.relabel(_reordered(run, order))
        if is_leaning:
            run.remaining = np.inf
            run.advance(*limits)
    return key is not None or rises_plainly(model, moments[:, order], classes)


def _reordered(run: EMRun, order: Ints) -> HMM:
    model = run.model.reordered(order).replace(states=run.model.states)
    return model.replace(start=run.model.start) if "start" in run.rules.frozen else model


def _is_settled_by_leanings(
    run: EMRun, constraints: Constraints, order: Ints, limits: tuple[int, float]
) -> bool:
    """Whether every swap of two states that are neighbours in `order` is decisively worse."""
    groups = constraints.groups(with_leanings=False)
    for group in set(groups):
        for pair in pairwise(order[groups == group]):
            swapped = np.arange(len(order))
            swapped[list(pair)] = pair[::-1]
            other = EMRun(run.source, run.rules, _reordered(run, swapped), accelerated=True)
            other.advance(limits[0], 0.1)
            if other.objective > run.objective - DECISIVE:
                return False
    return True
