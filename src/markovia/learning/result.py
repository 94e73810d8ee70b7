"""What a fit returns."""

import math
from dataclasses import dataclass

import numpy as np

from markovia.core.display import Displayed, Table
from markovia.core.labels import listing
from markovia.core.types import Floats, Label
from markovia.hmm.model import HMM
from markovia.learning.em import Run
from markovia.learning.rules import Rules
from markovia.learning.sources import Source

UNUSED = 1e-3
"""A state that is expected to hold fewer observations than this is unused."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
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
    source: Source
    rules: Rules

    @property
    def n_iterations(self) -> int:
        return len(self.history) - 1

    @property
    def n_parameters(self) -> int:
        """Only the free ones: not those that are frozen, forbidden or implied."""
        return self.rules.n_parameters

    @property
    def family(self) -> str:
        """The name of the emissions' class."""
        return type(self.model.emissions).__name__

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self.n_parameters * math.log(self.n_observations) - 2 * self.log_likelihood

    @property
    def icl(self) -> float:
        """The integrated completed likelihood: BIC, scored along the best path. Lower is better.

        It favours states that can be told apart.
        """
        best_path = self.source.expect(self.model, best_path=True).log_likelihood
        return self.bic + 2 * (self.log_likelihood - best_path)

    def _sections(self) -> list[str | Table]:
        ending = "Converged after" if self.converged else "Stopped, not converged, after"
        starts = f"; {self.n_agreed} of {self.n_starts} starts agreed" if self.n_starts > 1 else ""
        summary = (
            f"Log-likelihood {self.log_likelihood:.4f}, AIC {self.aic:.2f}, BIC {self.bic:.2f} "
            f"({self.n_parameters:,} parameters, {self.n_observations:,.0f} observations).\n"
            f"{ending} {self.n_iterations} iterations{starts}."
        )
        return [*self.model._sections(), "\n".join((summary, *self.notes))]

    def __repr__(self) -> str:
        return (
            f"Fit({self.model.n_states} {self.family} states, "
            f"log_likelihood={self.log_likelihood!r}, converged={self.converged})"
        )


def concluded(
    run: Run,
    n_starts: int,
    n_agreed: int,
    n_observations: float,
    tolerance: float,
) -> Fit:
    """The result of a run that has ended."""
    model, converged = run.model, run.remaining <= tolerance
    # The statistics of the step before the last say as much, and spare an E step.
    judged = next(point for point in (run.point, *run.trail[::-1]) if point.totals is not None)
    assert judged.totals is not None
    statistics, mass = judged.totals.states
    diagnosis = judged.model.emissions.diagnose(statistics, mass)
    is_unused = mass < UNUSED * min(mass.sum(), 1)
    unused, collapsed = (
        tuple(model.states[at] for at in np.flatnonzero(flags))
        for flags in (is_unused, diagnosis.collapsed & ~is_unused)
    )
    notes = list(diagnosis.notes)
    if unused:
        notes.append(f"The data gives no use to the state(s) {listing(unused)}; try fewer.")
    if collapsed:
        notes.append(
            f"The state(s) {listing(collapsed)} collapsed onto one value, where the likelihood has "
            "no bound; try fewer states, another family or a prior."
        )
    score = run.source.score(model) if run.rules.best_path else run.point.log_likelihood
    return Fit(
        model, score, np.array(run.history), converged, n_observations, n_starts,
        n_agreed, unused, collapsed, tuple(notes), run.source, run.rules,
    )  # fmt: skip
