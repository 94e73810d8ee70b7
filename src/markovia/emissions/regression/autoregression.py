"""Markov-switching autoregression."""

from collections.abc import Iterable
from typing import Any, Self

from markovia.data import Sequences
from markovia.emissions.regression.family import Regression
from markovia.regression.formula import Formula


class Autoregression(Regression):
    """Markov-switching autoregression (Hamilton, 1990): a `Regression` on earlier observations.

    The intercept switches, not the mean. With several columns it is a vector autoregression.

    >>> rates = Autoregression([0, 1], lag_slopes=[[0.9], [0.5]], variances=1)
    >>> rates.marginals(rates.encode(Sequences([10.0, 8.0]))).mean()[1].ravel()
    array([9., 6.])
    """

    def __init__(
        self,
        intercepts: Any,
        lag_slopes: Any,
        variances: Any,
        slopes: Any = None,
        covariates: str | Iterable[str] | None = None,
        shared_variance: bool = False,
        formula: Formula | str | None = None,
    ) -> None:
        if lag_slopes is None:
            raise ValueError("an autoregression needs at least one lag")
        super().__init__(
            intercepts, slopes, variances, covariates, lag_slopes, shared_variance, formula
        )

    @classmethod
    def provisional(
        cls,
        data: Sequences,
        n_states: int,
        covariates: Iterable[str] | None = (),
        lags: int = 1,
        shared_variance: bool = False,
        formula: str | None = None,
    ) -> Self:
        return super().provisional(data, n_states, covariates, lags, shared_variance, formula)
