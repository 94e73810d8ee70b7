"""What every kind of fit reports."""

import math
from typing import Any

from markovia.core.display import Displayed


class FitResult(Displayed):
    """The fields that `Fit`, `ChainFit` and `ContinuousFit` share.

    Each also has `standard_errors()`, `intervals(level)` and `to_frame()`.

    >>> import markovia as mk
    >>> fit = mk.fit("aabbbaabab", 1)
    >>> isinstance(fit, mk.FitResult), fit.n_parameters, fit.converged
    (True, 1, True)
    """

    model: Any
    log_likelihood: float
    """Of the data under `model`."""
    n_parameters: int
    """Only the free ones."""
    n_observations: float
    """The sample size of the BIC, by weight."""
    converged: bool
    """Always true of an estimate in closed form."""
    notes: tuple[str, ...]
    """Sentences on anything that the reader should know."""

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self.n_parameters * math.log(self.n_observations) - 2 * self.log_likelihood
