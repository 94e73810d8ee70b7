"""What the estimators share: hmmlearn's attributes and methods, on a `markovia.HMM`."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from markovia.chain.discrete import MarkovChain
from markovia.core.checks import numbers, whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.learning.priors import Prior
from markovia.sklearn.priors import CovarianceConstraints, pseudo_counts
from markovia.sklearn.training import ConvergenceMonitor, TrainingOptions, generator, train

__all__ = ["DECODER_ALGORITHMS", "ConvergenceMonitor", "Estimator"]

DECODER_ALGORITHMS = ("viterbi", "map")
_HOOKS = ("_init", "_check", "_do_estep", "_do_mstep", "_generate_sample_from_state")
_HOOK_PREFIXES = ("_compute_", "_initialize_sufficient", "_accumulate_sufficient")


@dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """`X` is (steps, features), with several sequences end to end and their `lengths`."""

    _LETTERS: ClassVar[dict[str, tuple[str, str]]]
    """For each letter of `params`, the attribute and the model's name for that parameter."""
    _CHAIN: ClassVar = {"s": ("startprob_", "start"), "t": ("transmat_", "transitions")}

    # Each estimator adds the rest of hmmlearn's arguments, in hmmlearn's order.
    n_components: int = 1
    prior: str | None = field(default="auto", kw_only=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hooks := [n for n in vars(cls) if n in _HOOKS or n.startswith(_HOOK_PREFIXES)]:
            raise TypeError(f"{hooks[0]} would never be called; subclass markovia.Emissions")

    def __post_init__(self) -> None:
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        self._own_monitor = self.monitor_
        self._cached_model: tuple[list[Any], HMM] | None = None
        self._learned: Mapping[str, Any] = {}

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        """The family that these attributes, by letter, stand for."""
        raise NotImplementedError

    def _attributes(self, family: Any) -> dict[str, Floats]:
        """The inverse of `_emissions`."""
        raise NotImplementedError

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        """Set `n_features` from the data, and return what builds a provisional family for it."""
        raise NotImplementedError

    def _n_emission_scalars(self, width: int) -> dict[str, int]:
        """The free parameters of the emissions, by letter."""
        raise NotImplementedError

    def _emission_prior(self, width: int) -> PseudoCountPrior:
        return FLAT

    def _covariances(self, prior: Any) -> CovarianceConstraints:
        return CovarianceConstraints()

    def _emission_pseudo_counts(self) -> Any:
        return 0

    def _model(self, values: Mapping[str, Any]) -> HMM:
        count = whole_number(self.n_components, "n_components", 1)
        start = shaped(values["s"], "startprob_", count)
        return HMM(start, shaped(values["t"], "transmat_", count, count), self._emissions(values))

    @property
    def model_(self) -> HMM:
        """The attributes as a `markovia.HMM`, to forecast with, plot or save."""
        attributes = vars(self)
        try:
            arrays = [np.asarray(attributes[name]) for name, _ in self._LETTERS.values()]
        except KeyError as error:
            name = error.args[0].lstrip("_")
            raise NotFittedError(f"{name} is not set: call fit first, or assign it") from None
        # Scripts edit the arrays in place, so only their bytes can tell that nothing changed.
        key: list[Any] = [(array.tobytes(), array.shape, array.dtype) for array in arrays]
        key.append((self.n_components, attributes.get("covariance_type"), attributes.get("n_mix")))
        if self._cached_model is None or self._cached_model[0] != key:
            self._cached_model = key, self._model(dict(zip(self._LETTERS, arrays, strict=True)))
        return self._cached_model[1]

    def _data(self, X: Any, lengths: Any) -> Sequences:
        return Sequences(X if type(X) is np.ndarray else np.asarray(X), lengths)

    def fit(self, X: Any, y: Any = None, lengths: Any = None) -> Self:
        """Learn the parameters in `params`, from the best of many starts or from those given.

        A second positional argument is `lengths`. It is called `y` since pipelines pass None there.
        """
        data = self._data(X, _lengths(y, lengths))
        family, count = self._family_for(data), whole_number(self.n_components, "n_components", 1)
        if self.implementation not in ("log", "scaling"):
            raise UnknownNameError("implementation", self.implementation, ("log", "scaling"))
        if self.prior not in ("auto", None):
            raise ValueError('prior must be "auto" or None; markovia.fit takes a Prior')
        if self.monitor_ is self._own_monitor:
            self.monitor_.tol, self.monitor_.n_iter = self.tol, self.n_iter
            self.monitor_.verbose = self.verbose
        given = self._given()

        def with_given(model: HMM) -> HMM:
            return self._model(self._values(model) | given) if given else model

        counts = Prior(
            pseudo_counts(self.startprob_prior, "startprob_prior", count),
            pseudo_counts(self.transmat_prior, "transmat_prior", count, count),
            self._emission_pseudo_counts(),
        )
        options = TrainingOptions(
            count,
            family if given.keys() < self._LETTERS.keys() else lambda *_: self._emissions(given),
            given.keys(),
            with_given,
            [name for letter, (_, name) in self._LETTERS.items() if letter not in self.params],
            counts,
            emission_prior := self._emission_prior(data.values[0:1].size),
            self._covariances(emission_prior),
            has_weak_prior=self.prior is not None,
        )
        n_iter = whole_number(self.n_iter, "n_iter")
        model = train(data, options, n_iter, self.monitor_, self.random_state)
        self._learned = {letter: np.array(value) for letter, value in self._values(model).items()}
        self.__dict__.update({self._LETTERS[key][0]: value for key, value in self._learned.items()})
        self.n_features_in_ = model.emissions.n_columns
        return self

    def _values(self, model: HMM) -> dict[str, Floats]:
        return {"s": model.start, "t": model.transitions, **self._attributes(model.emissions)}

    def _given(self) -> dict[str, Any]:
        """The attributes that a fit starts from, by letter."""
        given = {}
        for letter, (name, _) in self._LETTERS.items():
            if (value := vars(self).get(name)) is None:
                continue
            if letter not in self.init_params:
                given[letter] = value
            elif value is not self._learned.get(letter):
                message = f"{name.lstrip('_')} is set, but fit replaces it"
                warnings.warn(f"{message}, as init_params holds {letter!r}", stacklevel=3)
        return given

    def score(self, X: Any, y: Any = None, lengths: Any = None) -> float:
        """The log-likelihood. A second positional argument is `lengths`, as in `fit`."""
        return self.model_.log_likelihood(self._data(X, _lengths(y, lengths)))

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Floats]:
        """The log-likelihood, and (steps, n_components) each state's posterior probability."""
        model, data = self.model_, self._data(X, lengths)
        return model.log_likelihood(data), model.posterior(data)

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """(steps, n_components) each state's posterior probability."""
        return self.model_.posterior(self._data(X, lengths))

    def decode(self, X: Any, lengths: Any = None, algorithm: Any = None) -> tuple[float, Ints]:
        """log P(observations, path) and the path: by Viterbi, or posterior-Viterbi ("map")."""
        if (algorithm := algorithm or self.algorithm) not in DECODER_ALGORITHMS:
            raise UnknownNameError("algorithm", algorithm, DECODER_ALGORITHMS)
        model, data = self.model_, self._data(X, lengths)
        path = model.decode(data) if algorithm == "viterbi" else model.posterior_path(data)
        return path.log_probability, path.indices

    def predict(self, X: Any, lengths: Any = None) -> Ints:
        """(steps,) the path of `decode`."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Ints]:
        """(n_samples, features) observations and their states, the first `currstate` if given."""
        model = self._sampling_model()
        model = model if currstate is None else model.replace(start=currstate)
        rng = generator(self.random_state if random_state is None else random_state)
        sample = model.sample(whole_number(n_samples, "n_samples", 1), rng)
        return sample.observations.reshape(n_samples, -1), sample.indices

    def _sampling_model(self) -> HMM:
        return self.model_

    def get_stationary_distribution(self) -> Floats:
        """(n_components,) the stationary distribution; an error if it is not unique."""
        if not hasattr(self, "transmat_"):
            raise NotFittedError("transmat_ is not set: call fit first, or assign it")
        return MarkovChain(self.transmat_).stationary()

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * sum(self._get_n_fit_scalars_per_param().values()) - 2 * self.score(X, lengths)

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        penalty = math.log(self._data(X, lengths).n_steps)
        free = sum(self._get_n_fit_scalars_per_param().values())
        return penalty * free - 2 * self.score(X, lengths)

    # The next two are private in hmmlearn as well, but many scripts call them.

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        family, count = self.model_.emissions, self.n_components
        width = len(family.symbols or ()) or family.n_columns
        return {"s": count - 1, "t": count * (count - 1), **self._n_emission_scalars(width)}

    def _compute_log_likelihood(self, X: Any) -> Floats:
        family = self.model_.emissions
        return family.log_likelihoods(family.encode(self._data(X, None)))

    def __sklearn_is_fitted__(self) -> bool:
        return all(name in vars(self) for name, _ in self._LETTERS.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cached_model": None}

    def __dir__(self) -> list[str]:
        """Tools that read every attribute do not expect one to fail before the fit."""
        hidden = () if self.__sklearn_is_fitted__() else ("model_", "covars_")
        return [name for name in object.__dir__(self) if name not in hidden]


def shaped(values: Any, name: str, *shape: int | None) -> Floats:
    """An attribute as floats of this shape, in which None is the number of features."""
    array = numbers(values, name, len(shape))
    if any(size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("n_features" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}")
    return array


def _lengths(y: Any, lengths: Any) -> Any:
    if y is not None and lengths is not None:
        raise ValueError("an HMM learns without targets: the second argument is lengths, not y")
    return lengths if y is None else y
