"""Label switching: the likelihood is the same in any order of the states, so one is chosen.

That is an identifiability constraint (see Stephens, 2000), applied after the fit. Known states,
the start and forbidden transitions come first. States that they leave exchangeable are sorted by
`order_by`; or if they have names, by their means; or else by their first parameter.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.core.parameters import Parametric
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.tables.table import matching
from markovia.emissions.base import Emissions
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.inference.encoding import observed_columns
from markovia.learning.em.run import EMRun
from markovia.learning.initialisation.search import StoppingRule
from markovia.learning.priors import Prior, PriorChoice
from markovia.learning.result import Fit
from markovia.learning.specification import ModelSpecification
from markovia.learning.summary import state_moments

MIN_SEPARATION, WIDE_SEPARATION = 0.5, 3.0
"""The standard deviations between two means that tell states apart; that do so at any variances."""
DECISIVE_LOG_ODDS = 3.0
"""By how much a given start or prior must prefer an order, to settle it."""
MOMENTS = ("mean", "variance")


class StateOrderError(ValueError):
    """Names were given, and it is not clear which state each belongs to.

    `fit` is the finished fit, with its states numbered, so no work is lost.

    >>> import markovia as mk
    >>> returns = [0.1, -0.1, 0.2, -0.2] * 10 + [3.0, -3.0, 2.0, -2.0] * 10
    >>> try:
    ...     mk.fit(returns, states=["calm", "turbulent"])
    ... except StateOrderError as error:
    ...     error.fit.model.states
    (0, 1)
    """

    def __init__(self, fit: Fit, names: Sequence[Any]) -> None:
        super().__init__(fit, names)
        self.fit, model = fit, fit.model
        self.table = "\n\n".join(map(str, model.emissions.tables(model.states, model.columns)))
        choices = _choices(model)
        self.advice = (
            f"it is not clear which state is which of {listing(names)}; say what rises from the "
            f"first name to the last, with {option('order_by')} and one of {listing(choices)}, or "
            f"what falls, as in {option('order_by', f'-{choices[0]}')}"
        )

    def __str__(self) -> str:
        return f"{self.advice}\n\n{self.table}"


class SortKey(NamedTuple):
    """A parsed `order_by`. The default is the mean of the first column."""

    moment: int = 0
    """A position in `MOMENTS`."""
    column: int = 0
    symbol: str | None = None
    sign: int = 1

    def of(self, model: HMM, moments: Floats) -> Floats:
        """(states,) the values to sort into ascending order."""
        if self.symbol is not None:
            return self.sign * _by_symbol(model.emissions)[self.symbol]
        return self.sign * moments[self.moment, :, self.column]


def sort_key(order_by: Any, model: HMM) -> SortKey:
    """Parse "variance", "pressure", "variance(pressure)" or a symbol; with "-" or "descending"."""
    family, text, sign, argument = model.emissions, str(order_by).strip(), 1, option("order_by")
    if has_fixed_states(family):
        raise ValueError(f"{argument} has no meaning with log densities, whose columns are states")
    symbols, columns = _by_symbol(family), _columns(model)
    if text not in (*symbols, *columns):
        if text.startswith("-"):
            text, sign = text[1:].strip(), -1
        elif match := re.fullmatch(r"(?i)(?:(.*?)[ ,]+)?(desc|asc)(?:ending)?", text):
            text, sign = match[1] or "mean", -1 if match[2].lower() == "desc" else 1
    if text in symbols:
        return SortKey(symbol=text, sign=sign)
    moment, name = 0, text
    match = re.fullmatch(r"(?i)(mean|variance)s?(?:\s*\((.+)\))?", text)
    if match and text not in columns:
        moment, name = MOMENTS.index(match[1].lower()), match[2] or columns[0]
    if len(positions := matching(name, columns)) != 1:
        raise UnknownNameError(f"choice for {argument.rstrip('=')}", name, _choices(model))
    missing_row, weights = np.full((1, family.width), np.nan), np.ones((1, model.n_states))
    if np.isnan(family.mean_and_variance(missing_row, weights)[0, 0, positions[0]]):
        raise ValueError(
            "symbols that are not numbers have no mean or variance; "
            f"order by the probability of one of {listing(symbols)}"
        )
    if moment and any(name.endswith("variances") for name in family.shared()):
        raise ValueError("these states share one variance, so it cannot put them in order")
    return SortKey(moment, positions[0], None, sign)


class OrderConstraints(NamedTuple):
    """All that tells states apart before any is fitted."""

    allowed: Bools
    """(states, states)"""
    hard: Floats
    """(states, any) what identifies a state: it is known, cannot start, or has its own prior or
    constraints."""
    soft: Floats
    """(states, any) what only favours an order: a fixed start, or pseudo-counts."""

    @classmethod
    def of(cls, specification: ModelSpecification, data: Sequences, prior: PriorChoice) -> Self:
        """From the model that was asked for, the known states in `data`, and a given prior."""
        states, prior = specification.states, prior if isinstance(prior, Prior) else Prior()
        known = () if data.known_states is None else Labels.seen_in(data.known_states)
        start = np.ones(len(states)) if specification.start is None else specification.start
        known_at = [at if state in known else -1 for at, state in enumerate(states)]
        hard: list[Any] = [
            known_at,
            start > 0,
            specification.constraints.classes(specification.template),
        ]
        soft = [start, prior.start]
        (hard if np.ndim(prior.emissions) == 2 else soft).append(prior.emissions)
        counts = np.asarray(prior.transitions, np.float64)
        if counts.ndim and (counts != np.where(np.eye(len(counts)), *counts[0, [0, -1]])).any():
            soft.append(np.arange(len(states)))  # These pseudo-counts treat the states unequally.
        by_state = ([np.asarray(c, float) for c in kind if np.ndim(c)] for kind in (hard, soft))
        return cls(specification.allowed, *map(np.column_stack, by_state))

    def groups(self, with_soft: bool = True) -> Ints:
        """(states,) equal for two states that are exchangeable: they can swap places."""
        n_states = len(self.allowed)
        features = self.allowed.diagonal(), self.hard, self.soft * with_soft
        groups = np.arange(n_states)
        # Such states have equal rows and columns, once the diagonal holds what lies between them.
        for between in (False, True):
            pairs = np.where(np.eye(n_states, dtype=bool), between, self.allowed)
            rows = np.column_stack((np.packbits(pairs, 1), np.packbits(pairs.T, 1), *features))
            firsts: dict[bytes, int] = {}
            first_equal = [firsts.setdefault(row.tobytes(), at) for at, row in enumerate(rows)]
            groups = np.minimum(groups, first_equal)
        return groups

    def classes(self) -> Ints:
        """(states,) equal for states that look alike in the graph, as those of a cycle do."""
        rows, count = np.column_stack((self.hard, self.allowed.diagonal())), 0
        while True:  # Colour refinement (Weisfeiler and Leman, 1968).
            classes = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
            if count == (count := classes.max() + 1):
                return classes
            members = np.eye(count)[classes]
            rows = np.column_stack((classes, self.allowed @ members, self.allowed.T @ members))

    def sorting(self, keys: Floats, with_soft: bool) -> Ints:
        """The order that sorts (states, any) keys; or if that breaks a constraint, each group's."""
        order, groups = np.lexsort(keys.T[::-1]), self.groups(with_soft)
        features = np.column_stack((self.hard, self.soft * with_soft, self.allowed))
        permuted = np.column_stack((self.hard, self.soft * with_soft, self.allowed[:, order]))
        if (permuted[order] == features).all():
            return order
        within = np.empty_like(order)
        within[groups.argsort(kind="stable")] = order[groups[order].argsort(kind="stable")]
        return within


def order_states(
    run: EMRun,
    constraints: OrderConstraints,
    stopping: StoppingRule,
    key: SortKey | None = None,
    names: Any = None,
) -> bool:
    """Order the states of a run. If it is unclear whose `names` are whose, number them: False."""
    # Numbers say nothing of a state, so they cannot be given to a wrong one.
    is_named = any(isinstance(name, str) for name in names or ())
    is_clear = True
    if key is not None or (is_named and not has_fixed_states(run.model.emissions)):
        is_clear = _order_by_moments(run, constraints, stopping, key)
    if not is_clear or not (key or is_named):
        order = constraints.sorting(_sort_keys(run.model.emissions), with_soft=True)
        states = run.model.states if is_clear else range(len(order))
        is_sorted = not (np.diff(order) < 0).any()
        if not (is_sorted and is_clear):
            model = run.model if is_sorted else run.model.reordered(order)
            run.relabel(model.replace(states=states), order)
    return is_clear


def _sort_keys(family: Emissions) -> Floats:
    """The family's own; and for states that are equal in those, as with fixed means, the rest."""
    keys, count = family.sort_keys(), family.n_states
    if len(set(keys[:, 0].tolist())) == count:
        return keys
    rest = (x.reshape(count, -1) for x in family.parameters().values() if not len(x) % count)
    return np.column_stack((keys, *rest))


def aligned(fit: Fit, reference: HMM, data: Sequences) -> Fit:
    """Match each state of a refit to that of `reference` which holds the same rows of `data`."""
    overlaps = state_overlaps(reference, fit.model, data)
    if (order := matching_order(overlaps, fit._problem.exchangeable)) is None:
        return fit
    states = fit.model.states
    renamed = {states[was]: states[now] for now, was in enumerate(order)}
    return replace(
        fit,
        model=fit.model.reordered(order).replace(states=states),
        unused_states=tuple(map(renamed.get, fit.unused_states)),
        collapsed_states=tuple(map(renamed.get, fit.collapsed_states)),
    )


def state_overlaps(reference: HMM, model: HMM, data: Sequences) -> Floats:
    """(states, states) the rows that each state of `reference` shares with each of `model`."""
    old, new = (each.posterior(data, unknown="missing") for each in (reference, model))
    return old.T @ new


def matching_order(overlaps: Floats, exchangeable: Ints | None) -> Ints | None:
    """The order of the second model's states that best matches the first's; None if it has it."""
    if exchangeable is None or (overlaps.argmax(axis=1) == np.arange(len(overlaps))).all():
        return None
    from scipy.optimize import linear_sum_assignment

    may_swap = exchangeable[:, None] == exchangeable
    return np.asarray(linear_sum_assignment(np.where(may_swap, -overlaps, np.inf))[1])


def _order_by_moments(
    run: EMRun, constraints: OrderConstraints, stopping: StoppingRule, key: SortKey | None
) -> bool:
    """Order by `key`, or else by the mean. Return whether that is surely what the caller meant."""
    model, classes = run.model, constraints.classes()
    if key is None and len(set(classes)) == len(classes):
        return True
    moments = state_moments(model, run.source)
    keys = (key or SortKey()).of(model, moments)
    order, groups = constraints.sorting(keys[:, None], False), constraints.groups(with_soft=False)
    if key is not None and len(set(groups)) == len(order) and (np.diff(keys[order]) < 0).any():
        raise ValueError(
            f"{option('order_by')} cannot be followed: the known states, the start or the "
            "allowed transitions settle the order of the states, and they lie in another"
        )
    has_soft = len(set(constraints.groups())) > len(set(groups))
    if key is None and has_soft and _every_swap_loses(run, groups, order, stopping):
        return True
    if (np.diff(order) < 0).any():
        # A start or a prior stays in place, so that this is no longer an optimum.
        run.relabel(_reordered(run, order), order, is_optimum=not has_soft)
        if has_soft:
            run.advance(*stopping)
    return key is not None or _means_clearly_rise(model, moments[:, order], classes)


def _reordered(run: EMRun, order: Ints) -> HMM:
    model = run.model.reordered(order).replace(states=run.model.states)
    return model.replace(start=run.model.start) if "start" in run.problem.frozen else model


def _every_swap_loses(run: EMRun, groups: Ints, order: Ints, stopping: StoppingRule) -> bool:
    """Whether it is decisively worse to swap any two of a group that are neighbours in `order`."""
    for group in set(groups):
        for pair in pairwise(order[groups == group]):
            swapped = np.arange(len(order))
            swapped[list(pair)] = pair[::-1]
            other = EMRun.of(run.source, run.problem, _reordered(run, swapped), accelerated=True)
            other.advance(stopping.max_iterations, 0.1)
            if other.objective > run.objective - DECISIVE_LOG_ODDS:
                return False
    return True


def _means_clearly_rise(model: HMM, moments: Floats, classes: Ints) -> bool:
    """Whether the first column's mean clearly rises from each state to the next of its class."""
    order, family = classes.argsort(kind="stable"), model.emissions
    are_alike = np.diff(classes[order]) == 0
    # The codes of three or more symbols are not magnitudes, even if they are numbers.
    if not are_alike.any() or len(symbols := _by_symbol(family)) > 2:
        return not are_alike.any()
    means, variances = moments[0, order], np.maximum(moments[1, order], 1e-300)
    rises = (np.diff(means, axis=0) / np.sqrt((variances[1:] + variances[:-1]) / 2))[are_alike]
    rise, fall = rises[:, 0], (-rises).max(axis=1)
    # Where a column has one parameter, its variance follows from its mean.
    n_entries = sum(values.size for values in family.parameters().values())
    has_variances = n_entries - bool(symbols) * len(order) > means.size or bool(family.shared())
    is_clear = rise > (MIN_SEPARATION if has_variances or family.n_columns > 1 else 0)
    is_clear &= fall < np.minimum(rise / 2, 2 * MIN_SEPARATION)
    if has_variances:
        # On the scale on which a change of variance carries as much information as one of mean.
        narrowing = -np.diff(np.log(variances), axis=0)[are_alike] / 2**0.5
        is_clear &= (narrowing.max(axis=1) < rise / 2) | (rise > WIDE_SEPARATION)
    return bool(is_clear.all())


def _by_symbol(family: Parametric) -> dict[str, Floats]:
    """(states,) the probability of each symbol, of any column."""
    if isinstance(family, Categorical):
        return dict(zip(map(str, family.symbols), family.probabilities.T, strict=True))
    return dict(item for part in family.parts().values() for item in _by_symbol(part).items())


def _columns(model: HMM) -> list[str]:
    """Their names, or else their positions in the caller's data."""
    positions = range(model.emissions.n_columns + len(model.left_out or ()))
    return list(model.columns or map(str, observed_columns(model, positions)))


def _choices(model: HMM) -> list[str]:
    """What `order_by` may be, for a message."""
    numeric = [*MOMENTS, *_columns(model) * (model.emissions.n_columns > 1)]
    return [*numeric * (not isinstance(model.emissions, Categorical)), *_by_symbol(model.emissions)]
