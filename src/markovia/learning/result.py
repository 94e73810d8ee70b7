"""`Fit`, the result of `fit`, and the checks that write its notes and warnings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import tail_probability
from markovia.core.display import Table
from markovia.core.errors import listing
from markovia.core.notes import option
from markovia.core.parameters import within
from markovia.core.results import FitResult
from markovia.core.types import Bools, Floats, Label
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning import diagnostics
from markovia.learning.diagnostics import FitWarning
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.run import EMRun
from markovia.learning.initialisation.search import SearchResult
from markovia.learning.observed_information import NormalApproximation
from markovia.learning.summary import Summary, state_descriptions
from markovia.learning.uncertainty import Uncertainty

ESTIMATED_BY = {
    None: "Estimated by maximum likelihood, with no prior.",
    "auto": "Estimated as the posterior mode under the default weak prior.",
    "given": "Estimated as the posterior mode under the given prior.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitResult):
    """A fitted HMM, with its log-likelihood, information criteria and diagnostics.

    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> fit = mk.fit(counts, 2, "poisson")
    >>> fit.family, fit.converged, fit.n_parameters
    ('Poisson', True, 5)
    >>> fit.standard_errors()["emissions.rates"].round(1)
    array([0.3, 0.8])
    """

    model: HMM
    log_likelihood: float
    n_observations: float
    """The steps that are not missing, by weight."""
    converged: bool
    history: Floats
    """The objective at the best start, then after each iteration. It is the log-likelihood,
    plus any log prior; in Viterbi training, that of the best path."""
    n_starts: int
    n_agreed: int
    """The starts that reached this optimum before the search dropped them."""
    unused_states: tuple[Label, ...]
    collapsed_states: tuple[Label, ...]
    """Those that sit on one repeated value, where the likelihood has no bound."""
    notes: tuple[str, ...]
    warnings: tuple[FitWarning, ...]
    """Those of the notes that `fit` also issues as warnings."""
    _source: Source
    _problem: EMProblem
    _options: Any = None
    """Those of `fit`, by which a bootstrap test fits other data."""

    @property  # Not a field, since counting them would slow a fit of one iteration by a fifth.
    def n_parameters(self) -> int:  # type: ignore[override]
        """Only the free ones: not those that are frozen, forbidden or implied."""
        return self._problem.n_parameters

    @property
    def n_iterations(self) -> int:
        return len(self.history) - 1

    @property
    def family(self) -> str:
        """The name of the emissions' class."""
        return type(self.model.emissions).__name__

    @property
    def method(self) -> str:
        """Which was used: "em", or "viterbi" for Viterbi training."""
        return "viterbi" if self._problem.best_path else "em"

    @property
    def prior(self) -> str | None:
        """Which was used: "auto", "given" for a `Prior`, or None for maximum likelihood."""
        prior = self._problem.prior
        return None if prior is None else "auto" if prior.is_weak else "given"

    @property
    def icl(self) -> float:
        """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000).

        It is BIC along the Viterbi path, so it favours distinct states. Lower is better.
        """
        self._source.require_unchanged()
        best_path = self._source.e_step(self.model, best_path=True).log_likelihood
        return self.bic + 2 * (self.log_likelihood - best_path)

    def standard_errors(self) -> dict[str, Floats]:
        """From the observed information, with the names and shapes of `model.parameters()`.

        `markovia.standard_errors` says more, and prints them as a table.
        """
        self._require_regular()
        return {name: errors.copy() for name, errors in self._normal.errors.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Floats, Floats]]:
        """The lower and upper ends of a Wald interval for each parameter, by name.

        They are symmetric on the parameter's unconstrained scale.
        """
        self._require_regular(level)
        z, errors = NormalDist().inv_cdf((1 + level) / 2), self._normal.errors
        domains, intervals = self.model._all_domains(), {}
        for name, values in self.model.parameters().items():
            bound, half_width = domains[name].bound, z * errors[name]
            with np.errstate(invalid="ignore"):
                intervals[name] = bound(values, -half_width), bound(values, half_width)
        return intervals

    def summary(self, level: float = 0.95, *, bootstrap: Uncertainty | None = None) -> Summary:
        """Every parameter with its standard error, interval and p-value; and each state described.

        The errors are from the observed information, or from what `markovia.bootstrap` gave.
        Where they are not defined they are NaN, and a note says why.

        >>> import markovia as mk
        >>> doses = {"count": [1, 0, 2, 4, 3, 9, 7, 12], "dose": [0, 0, 1, 1, 2, 2, 3, 3]}
        >>> frame = mk.fit(doses, 1, "poisson ~ dose", prior=None).summary().to_frame()
        >>> frame.xs("dose", level="term")[["estimate", "standard_error"]].round(2).to_numpy()
        array([[0.72, 0.18]])
        """
        tail_probability(level)
        self._source.require_unchanged()
        if bootstrap is not None and getattr(bootstrap, "model", None) is not self.model:
            raise ValueError("bootstrap takes what markovia.bootstrap returned for this fit")
        try:
            uncertainty = bootstrap or self._uncertainty(level)
        except ValueError as error:
            unknown = {name: x * np.nan for name, x in self.model.parameters().items()}
            notes = (f"{str(error)[0].upper()}{str(error)[1:]}.",)
            uncertainty = Uncertainty(
                self.model, unknown, unknown, unknown, level, notes, self._problem, None
            )
        own = (getattr(uncertainty, field.name) for field in fields(Uncertainty))
        heading, *_, ending = map(str, self._sections())
        return Summary(*own, state_descriptions(self.model, self._source), heading, ending)  # type: ignore[call-arg]

    def to_frame(self) -> Any:
        """The parameters and their uncertainty, as `summary().to_frame()`."""
        return self.summary().to_frame()

    @cached_property
    def _sampling(self) -> Uncertainty:
        """Kept, since the bands of several pictures then share its draws."""
        return self._uncertainty(0.95)

    def _uncertainty(self, level: float) -> Uncertainty:
        intervals, normal = self.intervals(level), self._normal
        lower, upper = ({name: ends[side] for name, ends in intervals.items()} for side in (0, 1))
        errors = self.standard_errors()
        return Uncertainty(
            self.model, errors, lower, upper, level, normal.notes, self._problem, normal
        )

    def _require_regular(self, level: float = 0.95) -> None:
        """Refuse a fit, or a confidence level, for which no method gives an interval."""
        tail_probability(level)
        self._source.require_unchanged()
        if self.collapsed_states:
            raise ValueError("a state of this fit collapsed, so standard errors are not defined")

    @cached_property
    @progress.shown("Computing standard errors")
    def _normal(self) -> NormalApproximation:
        if not self.converged:
            raise ValueError(
                "the fit did not converge, so standard errors are not defined; "
                f"raise {option('max_iterations').rstrip('=')}"
            )
        return NormalApproximation(self.model, self._source, self._problem)

    def _sections(self) -> list[str | Table]:
        ending = "Converged after" if self.converged else "Stopped, not converged, after"
        starts = f"; {self.n_agreed} of {self.n_starts} starts agreed" if self.n_starts > 1 else ""
        summary = (
            f"Log-likelihood {self.log_likelihood:.4f}, AIC {self.aic:.2f}, BIC {self.bic:.2f} "
            f"({self.n_parameters:,} parameters, {self.n_observations:,.0f} observations).\n"
            f"{ending} {self.n_iterations} iterations{starts}.\n{ESTIMATED_BY[self.prior]}"
        )
        return [*self.model._sections(), "\n".join((summary, *self.notes))]

    def __repr__(self) -> str:
        states = f"{self.model.n_states} {self.family} states"
        return f"Fit({states}, log_likelihood={self.log_likelihood!r}, converged={self.converged})"


def fit_result(
    optimum: SearchResult,
    n_observations: float,
    tolerance: float,
    earlier: Iterable[str] = (),
    options: Any = None,
) -> Fit:
    """Check the run that a search ended with, and report it after any `earlier` warnings."""
    run = optimum.run
    model, converged = run.model, run.remaining_gain <= tolerance
    report = run.report()
    is_unused = report.unused & getattr(model.emissions, "emitting", True)
    unused, collapsed = (_flagged(model, flags) for flags in (is_unused, report.collapsed))
    notes, warnings = [], [FitWarning(text) for text in (*earlier, *report.diagnosis.notes)]
    if unused:
        notes.append(f"The state(s) {listing(unused)} hold no data, and are of no use; try fewer.")
    if collapsed:
        message = (
            f"The state(s) {listing(collapsed)} collapsed onto one value, or onto too few to have "
            "a variance, where the likelihood has no bound; try fewer states or another family."
        )
        warnings.append(diagnostics.CollapseWarning(message))
    warnings += map(diagnostics.SeparationWarning, _separations(run, ~report.unused))
    if not converged and tolerance:  # With no tolerance, the caller asked for every iteration.
        limit = option("max_iterations").rstrip("=")
        message = f"EM did not converge in {run.n_iterations:,} iteration(s); raise {limit}."
        warnings.append(diagnostics.ConvergenceWarning(message))
    if optimum.is_cut_short:
        when = " while it was still improving" * optimum.was_improving
        message = (
            f"The search was cut short by its budget{when}, "
            "so this may be only a local optimum; compare fits from other seeds."
        )
        if optimum.was_improving:
            warnings.append(diagnostics.SearchWarning(message))
        else:
            notes.append(message)
    score = run.source.score(model) if run.problem.best_path else run.log_likelihood
    return Fit(
        model, score, n_observations, converged, run.history, optimum.n_starts,
        optimum.n_agreed, unused, collapsed, (*map(str, warnings), *notes), tuple(warnings),
        run.source, run.problem, options,
    )  # fmt: skip


def _flagged(model: HMM, flags: Bools) -> tuple[Label, ...]:
    return tuple(model.states[at] for at in np.flatnonzero(flags))


def _separations(run: EMRun, is_used: Bools) -> Iterator[str]:
    """A message for each part in which the likelihood alone would send coefficients to infinity."""
    model, problem = run.model, run.problem
    # A constraint may bound what one state's data does not.
    parts = {name.split(".")[0] for name in model.parameters() if name.endswith(".slopes")}
    parts -= {name.split(".")[0] for name in problem.ties}
    parts -= {part for part in parts & {"emissions", "start"} if within(part, problem.frozen)}
    if not parts or run.objective == -np.inf:
        return
    _, start, transitions, emissions, _ = run.statistics()
    problems = []
    if "transitions" in parts and (flags := model.operator.separated(transitions) & is_used).any():
        problems.append(
            f"log odds of leaving the state(s) {listing(_flagged(model, flags))} (separation): a "
            "transition never happens, or the covariates predict it perfectly. Do not interpret "
            "those coefficients; forbid the transition, or try fewer states."
        )
    if "emissions" in parts and (flags := model.emissions.separated(emissions) & is_used).any():
        problems.append(
            f"coefficients of the state(s) {listing(_flagged(model, flags))} (separation): an "
            "outcome never occurs there, or the covariates predict it perfectly. Do not "
            "interpret those coefficients; share them, or try fewer terms or states."
        )
    if "start" in parts and model.start_model.separated(start):
        problems.append(
            "log odds of the start (separation): the covariates predict a first state perfectly. "
            "Do not interpret those coefficients; try fewer terms or states."
        )
    yield from (f"The data puts no bound on some {text}" for text in problems)
