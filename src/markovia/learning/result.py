"""What a fit returns."""

import math
from dataclasses import dataclass

from markovia.core.display import Displayed, Table
from markovia.core.types import Floats, Label
from markovia.hmm.model import HMM
from markovia.learning.rules import Rules
from markovia.learning.sources import Source


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A fitted model, and how far it can be trusted."""

    model: HMM
    log_likelihood: float
    """Of the data under `model`."""
    history: Floats
    """The objective at the winning start, then after each iteration. It is the log-likelihood,
    plus any log prior; in Viterbi training, that of the best path."""
    converged: bool
    n_parameters: int
    """Only the free ones: not those that are frozen, forbidden or implied."""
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
