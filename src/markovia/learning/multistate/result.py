"""`MultistateFit`: a fit in continuous time, with intervals for all that follows from its rates."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from markovia.chain.fitting.snapshots import rate_notes
from markovia.chain.states import state_mask
from markovia.core.checks import tail_probability
from markovia.core.display import Displayed, Table
from markovia.core.domains import POSITIVE, UNIT, Domain
from markovia.core.errors import listing
from markovia.core.parameters import unflattened, within
from markovia.core.types import Bools, Floats
from markovia.engine.exponential import reachable
from markovia.hmm.continuous_time import heading, rates_of
from markovia.inference.sources import MemorySource
from markovia.learning.diagnostics import SeparationWarning
from markovia.learning.multistate.diagnostics import Boundaries, boundaries
from markovia.learning.multistate.estimates import Estimates
from markovia.learning.multistate.prevalence import Prevalence, prevalence
from markovia.learning.result import Fit
from markovia.transitions.continuous.operator import ContinuousTransitions, Covariates
from markovia.transitions.observed_start import ObservedStart

STEP = 1e-5
"""In standard errors: that of the differences by which the delta method takes a gradient."""


@dataclass(frozen=True, eq=False, repr=False)
class MultistateFit(Fit):
    """A `Fit` in continuous time. Its methods give `Estimates`, by the delta method.

    Their intervals are symmetric in the logarithm of a rate or a time, and in the log odds of a
    probability. `covariates` are values by name, and any that is not named has its typical one.
    For rates that change at given times, `since` is the time from which a result counts.

    >>> import markovia as mk
    >>> lives = mk.Sequences(["on", "off"] * 3, [2] * 3, times=[0, 1, 0, 2, 0, 6])
    >>> fit = mk.fit_multistate(lives, [("on", "off")], exact="off", unit="year")
    >>> print(fit.sojourn_times())
    mean sojourn times, in years
    state  estimate  standard error    2.5%  97.5%
    on            3           1.732  0.9676  9.30...
    """

    _boundaries: Boundaries = field(kw_only=True)

    @property
    def unit(self) -> str | None:
        """That of time, if the times were dates or it was named."""
        return self._operator.unit

    def rates(
        self, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """(states, states) the rate of each jump: the generator Q, with 0 on its diagonal."""
        title = f"rates {self._operator.per_unit}{self._where(covariates, since)}"
        return self._estimates(
            lambda operator: operator.at(covariates, since).clip(min=0),
            POSITIVE, level, title, self._pairs, self._is_allowed,
        )  # fmt: skip

    def hazard_ratios(self, level: float = 0.95) -> Estimates:
        """(states, states, terms) the factor on each rate, for one unit of each term."""
        if self._operator.slopes is None:
            raise ValueError("these rates follow no covariate, so they have no hazard ratios")
        at_zero, _, separated = self._boundaries
        unknown = np.where(at_zero[..., None], np.nan, 0)
        estimates = self._estimates(
            lambda operator: np.exp(operator.slopes.clip(max=700) + unknown),
            POSITIVE, level, "hazard ratios", self._pairs | {"term": self._operator.terms},
            self._operator.free_entries({})["slopes"],
        )  # fmt: skip
        return _without_intervals(estimates, separated)

    def sojourn_times(
        self, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """(states,) the mean length of one sojourn in each; infinite if it is absorbing."""
        title = f"mean sojourn times{self._in_units}{self._where(covariates, since)}"
        return self._estimates(
            lambda operator: 1 / np.abs(operator.at(covariates, since).diagonal()),
            POSITIVE, level, title, {"state": self.model.states}, self._is_transient,
        )  # fmt: skip

    def next_state_probabilities(
        self, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """(states, states) where the jump out of each state leads."""

        def probabilities(operator: ContinuousTransitions) -> Floats:
            rates = operator.at(covariates, since).clip(min=0)
            return np.asarray(rates / rates.sum(axis=1, keepdims=True).clip(min=1e-300))

        title = f"probabilities of the next state{self._where(covariates, since)}"
        return self._estimates(probabilities, UNIT, level, title, self._pairs, self._is_allowed)

    def transition_probabilities(
        self, time: Any, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """([times,] states, states) P(t): from each, the probability of each so much later."""
        after = self._at_time("after", time)
        return self._estimates(
            lambda operator: operator.transition_matrix(time, covariates, since),
            UNIT, level, f"transition probabilities{after}{self._where(covariates, since)}",
            self._over(time) | self._pairs,
            reachable(self._is_allowed) & self._is_transient[:, None],
        )  # fmt: skip

    def occupation_times(
        self,
        horizon: float = np.inf,
        covariates: Covariates = None,
        *,
        since: Any = None,
        level: float = 0.95,
    ) -> Estimates:
        """(states, states) from each, the expected total time in each up to the horizon."""
        is_for_ever = isinstance(horizon, float) and horizon == np.inf
        until = self._in_units if is_for_ever else self._at_time("within", horizon)
        title = f"expected time in each state{until}"
        is_finite = self._is_transient | (not is_for_ever)
        return self._estimates(
            lambda operator: operator.occupation_times(horizon, covariates, since),
            POSITIVE, level, title + self._where(covariates, since), self._pairs,
            reachable(self._is_allowed) & self._is_transient[:, None] & is_finite,
        )  # fmt: skip

    def survival(
        self, times: Any, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """([times,] states) from each, the probability of not yet being in an absorbing state."""
        if self._is_transient.all():
            raise ValueError("no state is absorbing; passage_probabilities takes any targets")
        is_alive = self._is_transient
        return self._estimates(
            lambda operator: operator.transition_matrix(times, covariates, since) @ is_alive,
            UNIT, level, f"survival{self._at_time('for', times)}{self._where(covariates, since)}",
            self._over(times) | {"from": self.model.states}, self._is_transient,
        )  # fmt: skip

    def passage_probabilities(
        self,
        targets: Any,
        times: Any,
        covariates: Covariates = None,
        *,
        since: Any = None,
        level: float = 0.95,
    ) -> Estimates:
        """([times,] states) from each, the probability of having been in `targets` by each time."""
        is_target, name, is_listed = self._targets(targets)

        def reached(operator: ContinuousTransitions) -> Floats:
            stopped = _stopped(operator, is_target)
            return stopped.transition_matrix(times, covariates, since) @ is_target

        title = f"probability of reaching {name}{self._at_time('within', times)}"
        return self._estimates(
            reached,
            UNIT, level, title + self._where(covariates, since),
            self._over(times) | {"from": self.model.states}, is_listed,
        )  # fmt: skip

    def passage_times(
        self, targets: Any, covariates: Covariates = None, *, since: Any = None, level: float = 0.95
    ) -> Estimates:
        """(states,) the mean first passage time to `targets`; infinite if they may be missed.

        For death, it is the life expectancy.
        """
        is_target, name, is_listed = self._targets(targets)

        def times(operator: ContinuousTransitions) -> Floats:
            by_state = _stopped(operator, is_target).occupation_times(np.inf, covariates, since)
            return np.asarray(by_state.sum(axis=1, where=~is_target))

        title = f"mean time to reach {name}{self._in_units}{self._where(covariates, since)}"
        return self._estimates(
            times, POSITIVE, level, title, {"from": self.model.states}, is_listed
        )

    def prevalence(self, times: Any = None) -> Prevalence:
        """Observed against expected, at times since each first visit; by default, round ones."""
        if not isinstance(self._source, MemorySource):
            raise ValueError("the prevalence needs data in memory")
        return prevalence(self.model, self._source.data, times)

    @property
    def _operator(self) -> ContinuousTransitions:
        return rates_of(self.model)

    @property
    def _is_allowed(self) -> Bools:
        return self._operator.rates > 0

    @property
    def _is_transient(self) -> Bools:
        """(states,) which can be left."""
        return np.asarray(self._is_allowed.any(axis=1))

    @property
    def _pairs(self) -> dict[str, Sequence[Any]]:
        return {"from": self.model.states, "to": self.model.states}

    @property
    def _in_units(self) -> str:
        return f", in {self.unit.removesuffix('s')}s" if self.unit else ""

    def _over(self, times: Any) -> dict[str, Sequence[Any]]:
        return {"time": self._operator.durations(times).tolist()} if np.ndim(times) else {}

    def _at_time(self, word: str, time: Any) -> str:
        """For a title; nothing if there are several times."""
        if np.ndim(time):
            return ""
        length = f"{float(self._operator.durations(time)):.6g}"
        if self.unit:
            return f" {word} {length} {self.unit.removesuffix('s')}{'s' * (length != '1')}"
        return f" {word} a time of {length}"

    def _where(self, covariates: Covariates, since: Any) -> str:
        return self._operator.where(covariates, since)

    def _targets(self, targets: Any) -> tuple[Bools, str, Bools]:
        """Their flags and their names, and the other states that lead to them."""
        is_target = state_mask(targets, self.model.states, "targets")
        name = " or ".join(map(str, self.model.states.array[is_target].tolist()))
        return is_target, name, (reachable(self._is_allowed) @ is_target) & ~is_target

    def _at_boundary(self, operator: ContinuousTransitions) -> ContinuousTransitions:
        """With 0 for each rate that only tends to it."""
        at_zero = self._boundaries.at_zero
        return operator.replace(rates=operator.rates * ~at_zero) if at_zero.any() else operator

    @cached_property
    def _neighbours(self) -> list[list[ContinuousTransitions]]:
        """Operators along the axes of the errors, and along any that are not determined."""

        def operator_at(row: Floats) -> ContinuousTransitions:
            parameters = within("transitions", unflattened(self.model, row))
            return self._at_boundary(self._operator.with_parameters(parameters))

        with suppress(ValueError):
            self._require_regular()
            near = list(map(operator_at, self._normal.along_axes(STEP)))
            far = list(map(operator_at, self._normal.undetermined()))
            if (unbounded := self._boundaries.unbounded).any():
                own = self._at_boundary(self._operator)
                far.append(own.replace(rates=np.where(unbounded, 10 * own.rates, own.rates)))
            return [near, far]
        return []

    @np.errstate(all="ignore")
    def _estimates(
        self,
        function: Callable[[ContinuousTransitions], Floats],
        domain: Domain,
        level: float,
        title: str,
        axes: dict[str, Sequence[Any]],
        is_listed: Bools,
    ) -> Estimates:
        z = -NormalDist().inv_cdf(tail_probability(level))
        estimate = function(self._at_boundary(self._operator)).clip(*domain.limits)
        error = np.full(estimate.shape, np.nan)
        if self._neighbours:
            near, far = self._neighbours
            squares = sum(((function(each) - estimate) ** 2 for each in near), 0 * estimate)
            # Less is rounding, in a value that no parameter changes.
            error = np.where(squares > (1e-14 * estimate) ** 2, squares, 0 * estimate) ** 0.5 / STEP
            for each in far:
                error[np.abs(function(each) - estimate) > 0.01 * error + 1e-14 * estimate] = np.nan
        if self._boundaries.at_zero.any():  # What is 0 only by a rate of 0 has no interval either.
            error[(estimate == 0) & (function(self._operator) > 0)] = np.nan
        lower, upper = domain.bound(estimate, -z * error), domain.bound(estimate, z * error)
        listed = np.broadcast_to(is_listed, estimate.shape)
        return Estimates(estimate, error, lower, upper, level, title, axes, listed)

    def sections_with(self, results: Iterable[Displayed]) -> list[str | Table]:
        """What the fit prints, with these results in place of its usual ones."""
        model = self.model
        return [
            heading(model),
            *(section for result in results for section in result._sections()),
            *model.emissions.tables(model.states, model.columns),
            *(
                ()
                if isinstance(model.start, ObservedStart)
                else model.start_model.tables(model.states)
            ),
            super()._sections()[-1],
        ]

    def _sections(self) -> list[str | Table]:
        ratios = [self.hazard_ratios()] if self._operator.terms else []
        return self.sections_with([self.rates(), *ratios, self.sojourn_times()])

    def __repr__(self) -> str:
        return (
            f"MultistateFit({self.model.n_states} states, log_likelihood={self.log_likelihood!r})"
        )


def with_rates(fit: Fit) -> Fit:
    """A fit in continuous time as a `MultistateFit`, with notes on its rates; others unchanged."""
    if not fit.model.operator.is_continuous:
        return fit
    found, states = boundaries(fit), fit.model.states
    notes, warnings, terms = rate_notes(states, *found[:2]), [], rates_of(fit.model).terms
    if names := [f"{terms[k]} on {states[i]} → {states[j]}" for i, j, k in np.argwhere(found[2])]:
        warnings.append(
            SeparationWarning(
                f"The data puts no bound on the effect of {listing(names)}: in some group the jump "
                "never happens. Do not interpret that hazard ratio; share it, or leave it out."
            )
        )
    own = {each.name: getattr(fit, each.name) for each in fields(Fit)}
    own["notes"] += (*map(str, warnings), *notes)
    own["warnings"] += tuple(warnings)
    return MultistateFit(**own, _boundaries=found)


def _stopped(operator: ContinuousTransitions, is_target: Bools) -> ContinuousTransitions:
    return operator.replace(rates=operator.rates * ~is_target[:, None])


def _without_intervals(estimates: Estimates, flags: Bools) -> Estimates:
    names = "standard_error", "lower", "upper"
    blanked: Any = {name: np.where(flags, np.nan, getattr(estimates, name)) for name in names}
    return replace(estimates, **blanked)
