"""Which state gets which name. The likelihood cannot tell, so a rule must (label switching)."""

import re
from typing import Any, NamedTuple, Self

import numpy as np

from markovia import engine
from markovia.core.labels import Labels, listing, unknown_name
from markovia.core.notes import option
from markovia.core.types import Bools, Floats, Ints
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.hmm.observed import Observed
from markovia.learning.blueprint import Blueprint
from markovia.learning.em import Run
from markovia.learning.outliers import worst_explained
from markovia.learning.priors import Prior, PriorChoice
from markovia.learning.result import Fit
from markovia.learning.sources import Source
from markovia.sequences import Sequences
from markovia.sequences.table import matching

MAX_CELLS = 1 << 22
"""Rows times states, from which the states' means and variances are found."""
MAX_KINDS = 4
"""The distinct constraints on a pair of states among which twins are looked for."""
APART = 0.5
"""The standard deviations by which two means must differ, to tell their states apart plainly."""
MOMENTS = ("mean", "variance")


class StateOrderError(ValueError):
    """Names were given, and it is not plain which state each belongs to.

    `fit` is the finished fit, with its states numbered, so no work is lost.

    >>> import markovia as mk
    >>> returns = [0.1, -0.1, 0.2, -0.2] * 10 + [3.0, -3.0, 2.0, -2.0] * 10
    >>> try:
    ...     mk.fit(returns, states=["calm", "turbulent"])
    ... except StateOrderError as error:
    ...     error.fit.model.states
    (0, 1)
    """

    def __init__(self, message: str, fit: Fit) -> None:
        super().__init__(message, fit)
        self.fit = fit

    def __str__(self) -> str:
        return str(self.args[0])


class Constraints(NamedTuple):
    """All that tells states apart before any is fitted."""

    pairs: Floats
    """(states, states) such as the transitions that are allowed."""
    own: Floats
    """(states, any) such as a fixed start."""

    @classmethod
    def of(cls, blueprint: Blueprint, data: Sequences, prior: PriorChoice = None) -> Self:
        """From the model that was asked for, the known states in `data`, and a given prior."""
        count = len(blueprint.states)
        known = () if data.known_states is None else Labels.seen_in(data.known_states)
        own: list[Any] = [
            [at if state in known else -1 for at, state in enumerate(blueprint.states)]
        ]
        own += [] if blueprint.start is None else [blueprint.start]
        pairs = blueprint.allowed.astype(np.float64)
        if isinstance(prior, Prior):
            own += [each for each in (prior.start, prior.emissions) if np.ndim(each)]
            pairs *= 1 + np.asarray(prior.transitions, dtype=np.float64)
        return cls(pairs, np.hstack([np.reshape(each, (count, -1)) for each in own]).astype(float))

    def groups(self) -> Ints:
        """(states,) equal for two states that can swap places."""
        count, diagonal = len(self.pairs), self.pairs.diagonal()
        groups = np.arange(count)
        # Twins have equal rows and columns, once the diagonal holds what lies between them.
        for between in np.unique(self.pairs)[:MAX_KINDS]:
            pairs = np.where(np.eye(count, dtype=bool), between, self.pairs)
            rows = np.column_stack((pairs, pairs.T, diagonal, self.own))
            firsts: dict[bytes, int] = {}
            twins = [firsts.setdefault(row.tobytes(), at) for at, row in enumerate(rows)]
            groups = np.minimum(groups, twins)
        return groups

    def hold_under(self, order: Ints) -> bool:
        """Whether the states can be put in this order."""
        pairs, own = self.pairs[np.ix_(order, order)], self.own[order]
        return np.array_equal(pairs, self.pairs) and np.array_equal(own, self.own)


class Key(NamedTuple):
    """An `order_by` that has been understood."""

    moment: int
    """A position in `MOMENTS`."""
    column: int
    symbol: int | None
    sign: int


def sort_key(order_by: Any, model: HMM) -> Key:
    """From "variance", "pressure", "variance(pressure)" or a symbol; with "-" or "descending"."""
    symbols = list(map(str, getattr(model.emissions, "symbols", ())))
    columns = list(model.columns or map(str, range(model.emissions.n_columns)))
    text, sign = str(order_by).strip(), 1
    if text not in (*symbols, *columns):
        sign = -1 if re.search(r"^-|\bdesc(ending)?\b", text, re.IGNORECASE) else 1
        text = re.sub(r"(?i)^-|\b(desc|asc)(ending)?\b", "", text).strip(" ,") or "mean"
    if text in symbols:
        return Key(0, 0, symbols.index(text), sign)
    moment, name = 0, text
    spelled = re.fullmatch(r"(?i)(mean|variance)s?(?:\s*\((.+)\))?", text)
    if spelled and text not in columns:
        moment, name = MOMENTS.index(spelled[1].lower()), spelled[2] or columns[0]
    if len(places := matching(name, columns)) != 1:
        raise unknown_name("choice for order_by", name, [*MOMENTS, *(symbols or columns)])
    if has_fixed_states(model.emissions):
        raise ValueError("order_by has no meaning with log densities, whose columns are the states")
    alike = np.ones((1, model.n_states))
    blank = np.full((1, model.emissions.width), np.nan)
    if np.isnan(model.emissions.mean_and_variance(blank, alike)[0, 0, places[0]]):
        choice = f"; order by the probability of one of {listing(symbols)}" if symbols else ""
        raise ValueError(f"symbols that are not numbers have no mean or variance{choice}")
    return Key(moment, places[0], None, sign)


def state_moments(model: HMM, source: Source) -> Floats:
    """(2, states, columns) the mean and the variance of each state's observations."""
    data, steps, rng = source.survey(), MAX_CELLS // model.n_states, np.random.default_rng(0)
    if source.sample(steps, rng) is not None:
        data = source.sample(steps, rng, including=worst_explained(source, model)) or data
        # A stretch from the middle of a sequence may begin in any state.
        model = model.replace(start=np.full(model.n_states, 1 / model.n_states))
    observed = Observed(model, data)
    weights = engine.posterior(observed.trellis(model))
    if data.weights is not None:
        weights *= np.repeat(data.weights, data.lengths)[:, None]
    return model.emissions.mean_and_variance(observed.values_at(np.arange(len(weights))), weights)


def put_in_order(run: Run, key: Key | None, constraints: Constraints, names: Any) -> bool:
    """Order the states of a run. False if it is unclear whose `names` are whose: they get none."""
    model, groups = run.model, constraints.groups()
    order = _ascending(model, key, run.source, constraints)
    if (np.diff(order) < 0).any():
        model = model.reordered(order).replace(states=model.states)
    # Numbers say nothing of a state, so they cannot land on a wrong one.
    is_named = key is None and any(isinstance(name, str) for name in names or ())
    is_clear = not is_named or _is_plainly_ordered(model, run.source, groups)
    model = model if is_clear else model.replace(states=range(model.n_states))
    if model is not run.model:
        run.relabel(model)
    return is_clear


def _ascending(model: HMM, key: Key | None, source: Source, constraints: Constraints) -> Ints:
    """The order of the states: by `key`, or by default by the family's first parameter."""
    family: Any = model.emissions
    if key is None:
        keys = family.sort_keys()
    elif key.symbol is not None:
        keys = key.sign * family.probabilities[:, [key.symbol]]
    else:
        keys = key.sign * state_moments(model, source)[key.moment, :, key.column, None]
    order = np.lexsort(keys.T[::-1])
    if constraints.hold_under(order):
        return order
    groups, within = constraints.groups(), np.empty_like(order)
    if key is not None and len(set(groups)) == len(groups):
        raise ValueError(
            f"{option('order_by')} cannot be followed: the known states, the start or the "
            "allowed transitions settle the order of the states, and they lie in another"
        )
    within[groups.argsort(kind="stable")] = order[groups[order].argsort(kind="stable")]
    return within


def _is_plainly_ordered(model: HMM, source: Source, groups: Ints) -> bool:
    """Whether the mean of the first column rises plainly from each state to its next twin."""
    order = groups.argsort(kind="stable")
    are_twins: Bools = np.diff(groups[order]) == 0
    if not are_twins.any() or has_fixed_states(model.emissions):
        return True
    means, variances = state_moments(model, source)[:, order]
    variances = np.maximum(variances, 1e-300)
    rises = (np.diff(means, axis=0) / np.sqrt((variances[1:] + variances[:-1]) / 2))[are_twins]
    first, falls = rises[:, 0], np.fmax.reduce(-rises, axis=1)
    # The variance of a count follows from its mean, so even a small rise is all that there is.
    least = 0 if model.emissions.discrete and rises.shape[1] == 1 else APART
    is_plain = (first > least) & (falls < np.minimum(first / 2, 2 * APART))
    if not model.emissions.discrete:
        # On the scale on which a change of spread carries as much information as one of mean.
        narrowing = -np.diff(np.log(variances), axis=0)[are_twins] / 2**0.5
        is_plain &= np.fmax.reduce(narrowing, axis=1) < first / 2
    return bool(is_plain.all())


def unclear_order(fit: Fit, names: Any) -> StateOrderError:
    """The error that shows the states of a fit, and how to name them."""
    model = fit.model
    tables = "\n\n".join(map(str, model.emissions.tables(model.states, model.columns)))
    choices = getattr(model.emissions, "symbols", None) or (*MOMENTS, *(model.columns or ()))
    message = (
        f"it is not plain which of these states is which of {listing(names)}:\n\n{tables}\n\n"
        f"Say what rises from the first name to the last, with {option('order_by')} and one of "
        f"{listing(choices)}; or what falls, as in {option('order_by', f'{choices[0]} descending')}"
    )
    return StateOrderError(message, fit)
