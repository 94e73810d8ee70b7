"""The estimators for symbols and counts."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.multinomial import Multinomial
from markovia.emissions.discrete.poisson import GammaRates, Poisson
from markovia.emissions.observations import refuse
from markovia.hmm.model import HMM
from markovia.learning.em.driver import MAX_ITERATIONS, TOLERANCE
from markovia.sklearn.base import Estimator, shaped
from markovia.sklearn.priors import broadcast, pseudo_counts

MAX_SYMBOLS = 10_000_000


class _DiscreteEstimator(Estimator):
    _LETTERS: ClassVar = {**Estimator._CHAIN, "e": ("emissionprob_", "emissions")}
    _trials_seen: Any = None

    def _table(self, values: Mapping[str, Any]) -> Floats:
        return shaped(np.atleast_2d(values["e"]), "emissionprob_", self.n_components, None)

    def _attributes(self, family: Any) -> dict[str, Floats]:
        return {"e": family.probabilities}

    def _n_emission_scalars(self, width: int) -> dict[str, int]:
        return {"e": self.n_components * (width - 1)}


@dataclass(eq=False, repr=False)
class CategoricalHMM(_DiscreteEstimator):
    """One column of the symbols 0 to n_features - 1. `emissionprob_` is (n_components, n_features).

    >>> coin = CategoricalHMM(2)
    >>> coin.startprob_, coin.transmat_ = [1, 0], [[0, 1], [1, 0]]
    >>> coin.emissionprob_ = [[0.5, 0.5], [0.9, 0.1]]
    >>> coin.predict([[0], [1], [0]])
    array([0, 1, 0])
    """

    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    _: KW_ONLY
    emissionprob_prior: Any = 1.0
    n_features: Any = None
    algorithm: str = "viterbi"
    random_state: Any = None
    n_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE
    verbose: bool = False
    params: str = "ste"
    init_params: str = "ste"
    implementation: str = "log"

    def _data(self, X: Any, lengths: Any) -> Sequences:
        X = np.asarray(X)
        return Sequences(X[0] if X.ndim == 2 and len(X) == 1 else X, lengths)

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        table = self._table(values)
        if self.n_features is None:
            self.n_features = table.shape[1]
        return Categorical(shaped(table, "emissionprob_", self.n_components, self.n_features))

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        if data.values.dtype.kind not in "iufb":
            raise ValueError("symbols must be numbered from 0; markovia.fit takes them as text")
        is_given = "e" not in self.init_params and hasattr(self, "emissionprob_")
        if self.n_features is None and is_given:
            self.n_features = np.shape(self.emissionprob_)[-1]
        elif self.n_features is None:
            largest = np.fmax.reduce(data.values, None, initial=0)
            self.n_features = int(min(float(largest), MAX_SYMBOLS)) + 1
        count = whole_number(self.n_features, "n_features", 1, MAX_SYMBOLS)
        return Categorical.using(symbols=range(count))

    def _emission_pseudo_counts(self) -> Any:
        shape = self.n_components, self.n_features
        return pseudo_counts(self.emissionprob_prior, "emissionprob_prior", *shape)


@dataclass(eq=False, repr=False)
class MultinomialHMM(_DiscreteEstimator):
    """Rows of counts, each out of `n_trials`. `emissionprob_` is (n_components, n_features).

    >>> MultinomialHMM(1, prior=None).fit([[3, 1], [3, 1]]).emissionprob_
    array([[0.75, 0.25]])
    """

    n_trials: Any = None
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    algorithm: str = "viterbi"
    random_state: Any = None
    n_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE
    verbose: bool = False
    params: str = "ste"
    init_params: str = "ste"
    implementation: str = "log"

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        family = Multinomial(self._table(values))
        self.n_features = family.n_columns
        return family

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        self.n_features = Multinomial.provisional(data, 1).n_columns
        totals = data.values.sum(axis=1)
        if self.n_trials is not None:
            wrong = np.abs(totals - broadcast(self.n_trials, "n_trials", len(totals))) > 0
            refuse(wrong[:, None], totals[:, None], "is a row's total, but not n_trials")
        self._trials_seen = np.unique(totals[totals == totals])
        return lambda data, count: Multinomial.provisional(data, count).replace(trials=None)

    def _sampling_model(self) -> HMM:
        model, trials = self.model_, self._trials_seen if self.n_trials is None else self.n_trials
        if trials is None or len(trials := np.unique(trials)) != 1:
            raise ValueError("to sample, set n_trials to one number")
        return model.replace(emissions=model.emissions.replace(trials=int(trials[0])))


@dataclass(eq=False, repr=False)
class PoissonHMM(Estimator):
    """Independent counts. `lambdas_` is (n_components, n_features).

    >>> PoissonHMM(1, lambdas_prior=2, lambdas_weight=1).fit([[3], [4]]).lambdas_
    array([[3.]])
    """

    _LETTERS: ClassVar = {**Estimator._CHAIN, "l": ("lambdas_", "emissions")}

    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    lambdas_prior: Any = 0.0
    lambdas_weight: Any = 0.0
    algorithm: str = "viterbi"
    random_state: Any = None
    n_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE
    verbose: bool = False
    params: str = "stl"
    init_params: str = "stl"
    implementation: str = "log"

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        rates = shaped(np.atleast_2d(values["l"]), "lambdas_", self.n_components, None)
        self.n_features = rates.shape[1]
        return Poisson(rates)

    def _attributes(self, family: Any) -> dict[str, Floats]:
        return {"l": family.rates.reshape(family.n_states, -1)}

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        self.n_features = data.values[0:1].size
        return Poisson.provisional

    def _n_emission_scalars(self, width: int) -> dict[str, int]:
        return {"l": self.n_components * width}

    def _emission_prior(self, width: int) -> PseudoCountPrior:
        def by_state(name: str) -> Floats:
            value = np.asarray(getattr(self, name))
            value = value[:, None] if value.shape == (self.n_components,) else value
            return broadcast(value, name, self.n_components, width, least=0)

        events, steps = by_state("lambdas_prior"), by_state("lambdas_weight")
        has_prior = "l" in self.params and (events.any() or steps.any())
        return GammaRates(events, steps) if has_prior else FLAT
