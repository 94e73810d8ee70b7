"""What a fit returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from markovia.core.display import Table
from markovia.core.errors import listing
from markovia.core.notes import option
from markovia.core.results import FitResult
from markovia.core.types import Floats, Label
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning import diagnostics
from markovia.learning.diagnostics import FitWarning
from markovia.learning.em.m_step import Objective
from markovia.learning.initialisation.search import SearchResult

UNUSED = 1e-3
"""A state that is expected to hold fewer observations than this is unused."""
METHODS = {
    None: "Estimated by maximum likelihood, with no prior.",
    "auto": "Estimated as the posterior's mode under the default weak prior.",
    "given": "Estimated as the posterior's mode under the given prior.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitResult):
    """A fitted model, and how far it can be trusted.

    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> fit = mk.fit(counts, 2, "poisson")
    >>> fit.family, fit.converged, fit.n_parameters
    ('Poisson', True, 5)
    """

    model: HMM
    log_likelihood: float
    """Of the data under `model`."""
    history: Floats
    """The objective at the winning start, then after each iteration. It is the log-likelihood,
    plus any log prior; in Viterbi training, that of the best path."""
    converged: bool
    n_observations: float
    """The steps that are not missing, by weight."""
    n_starts: int
    n_agreed: int
    """The starts that reached this optimum before the search dropped them."""
    unused_states: tuple[Label, ...]
    collapsed_states: tuple[Label, ...]
    """Those that sit on one repeated value, where the likelihood has no bound."""
    notes: tuple[str, ...]
    """Sentences on anything that the reader should know."""
    warnings: tuple[FitWarning, ...]
    """Those of the notes that `fit` also issues as warnings."""
    source: Source
    rules: Objective

    @property
    def n_iterations(self) -> int:
        return len(self.history) - 1

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        """Only the free ones: not those that are frozen, forbidden or implied."""
        return self.rules.n_parameters

    @property
    def family(self) -> str:
        """The name of the emissions' class."""
        return type(self.model.emissions).__name__

    @property
    def prior(self) -> str | None:
        """Which was used: "auto", "given" for a `Prior`, or None for maximum likelihood."""
        return None if self.rules.prior is None else "auto" if self.rules.prior.is_weak else "given"

    @property
    def icl(self) -> float:
        """The integrated completed likelihood: BIC, scored along the best path. Lower is better.

        It favours states that can be told apart.
        """
        self.source.require_unchanged()
        best_path = self.source.e_step(self.model, best_path=True).log_likelihood
        return self.bic + 2 * (self.log_likelihood - best_path)

    def _sections(self) -> list[str | Table]:
        ending = "Converged after" if self.converged else "Stopped, not converged, after"
        starts = f"; {self.n_agreed} of {self.n_starts} starts agreed" if self.n_starts > 1 else ""
        summary = (
            f"Log-likelihood {self.log_likelihood:.4f}, AIC {self.aic:.2f}, BIC {self.bic:.2f} "
            f"({self.n_parameters:,} parameters, {self.n_observations:,.0f} observations).\n"
            f"{ending} {self.n_iterations} iterations{starts}.\n{METHODS[self.prior]}"
        )
        return [*self.model._sections(), "\n".join((summary, *self.notes))]

    def __repr__(self) -> str:
        return (
            f"Fit({self.model.n_states} {self.family} states, "
            f"log_likelihood={self.log_likelihood!r}, converged={self.converged})"
        )


def fit_result(
    found: SearchResult,
    n_observations: float,
    tolerance: float,
    problems: Iterable[FitWarning] = (),
) -> Fit:
    """The result of a search that has ended, with any `problems` that are known already."""
    run = found.run
    model, converged = run.model, run.remaining <= tolerance
    # The statistics of the step before the last say as much, and spare an E step.
    judged = next(point for point in (run.point, *run.trail[::-1]) if point.totals is not None)
    assert judged.totals is not None
    diagnosis, mass = run.rules.diagnosis(judged.model, judged.totals), judged.totals.emissions[1]
    is_unused = mass < UNUSED * min(mass.sum(), 1)
    is_separated = judged.model.operator.separated(judged.totals.transitions)
    unused, collapsed, separated = (
        tuple(model.states[at] for at in np.flatnonzero(flags))
        for flags in (is_unused, diagnosis.collapsed & ~is_unused, is_separated & ~is_unused)
    )
    notes, problems = [], [*problems, *map(FitWarning, diagnosis.notes)]
    if unused:
        notes.append(f"The data gives no use to the state(s) {listing(unused)}; try fewer.")
    if collapsed:
        message = (
            f"The state(s) {listing(collapsed)} collapsed onto one value, or onto too few to have "
            "a spread, where the likelihood has no bound; try fewer states or another family."
        )
        problems.append(diagnostics.CollapseWarning(message))
    if separated:
        message = (
            f"The data puts no bound on some log odds of leaving the state(s) {listing(separated)} "
            "(separation): a transition never happens, or the covariates predict it perfectly. "
            "Do not interpret those coefficients; forbid the transition, or try fewer states."
        )
        problems.append(diagnostics.SeparationWarning(message))
    if not converged and tolerance:  # With no tolerance, the caller asked for every iteration.
        message = (
            f"EM did not converge in {run.n_iterations:,} iteration(s); "
            f"raise {option('max_iterations').rstrip('=')}."
        )
        problems.append(diagnostics.ConvergenceWarning(message))
    if found.is_cut_short:
        when = " while it was still gaining" * found.was_gaining
        message = (
            f"The search was cut short by its budget{when}, "
            "so this may be only a local optimum; compare fits from other seeds."
        )
        problems += [diagnostics.SearchWarning(message)] * found.was_gaining
        notes += [message] * (not found.was_gaining)
    score = run.source.score(model) if run.rules.best_path else run.point.log_likelihood
    return Fit(
        model, score, np.array(run.history), converged, n_observations, found.n_starts,
        found.n_agreed, unused, collapsed, (*map(str, problems), *notes), tuple(problems),
        run.source, run.rules,
    )  # fmt: skip
