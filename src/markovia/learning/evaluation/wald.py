"""Standard errors and Wald intervals from the observed information, as a table."""

from markovia.learning.evaluation.uncertainty import Uncertainty, check_fit
from markovia.learning.result import Fit


def standard_errors(fit: Fit, level: float = 0.95) -> Uncertainty:
    """Standard errors and Wald intervals for every parameter of a fit.

    Intervals are symmetric in the logarithm of a positive parameter and in the log odds of a
    probability. A probability at 0 or 1 is held there, and has NaN. So has a parameter that the
    data does not determine. With a prior, the information is that of the posterior.

    >>> import markovia as mk
    >>> uncertainty = standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson", prior=None))
    >>> uncertainty.errors["emissions.rates"].round(4)
    array([1.])
    """
    check_fit(fit, level)
    intervals = fit.intervals(level)
    lower, upper = ({name: ends[side] for name, ends in intervals.items()} for side in (0, 1))
    notes = fit._errors_and_notes[1]
    return Uncertainty(fit.model, fit.standard_errors(), lower, upper, level, notes)
