"""The types that a model file may name. Loading a file can construct nothing else.

A name here is part of the file format, so it stays even if its class moves.
"""

import inspect
import sys
from collections.abc import Iterator
from importlib import import_module

from markovia.core.errors import UnknownNameError
from markovia.core.value import Value

MODULE_OF = {
    "HMM": "hmm.model",
    "MarkovChain": "chain.discrete",
    "HigherOrderChain": "chain.higher_order",
    "ContinuousChain": "chain.continuous",
    "PeriodChain": "chain.by_period",
    "WearModel": "learning.wear.model",
    "DampedMatrix": "chain.analysis.pagerank",
    "Bernoulli": "emissions.discrete.binomial",
    "Binomial": "emissions.discrete.binomial",
    "Categorical": "emissions.discrete.categorical",
    "Multinomial": "emissions.discrete.multinomial",
    "NegativeBinomial": "emissions.discrete.negative_binomial",
    "Poisson": "emissions.discrete.poisson",
    "Beta": "emissions.continuous.beta",
    "Exponential": "emissions.continuous.exponential",
    "Gamma": "emissions.continuous.gamma",
    "LogNormal": "emissions.continuous.log_normal",
    "StudentT": "emissions.continuous.student",
    "VonMises": "emissions.continuous.von_mises",
    "Weibull": "emissions.continuous.weibull",
    "Gaussian": "emissions.gaussian.family",
    "Regression": "emissions.regression.family",
    "Autoregression": "emissions.regression.autoregression",
    "Hamilton": "emissions.regression.hamilton",
    "GLM": "emissions.regression.glm",
    "Formula": "regression.formula",
    "Independent": "emissions.composite.independent",
    "Mixture": "emissions.composite.mixture",
    "ZeroInflated": "emissions.composite.zero_inflated",
    "Coded": "emissions.composite.coded",
    "LogDensities": "emissions.log_densities",
    "DenseMatrix": "transitions.matrix",
    "SparseMatrix": "transitions.matrix",
    "HigherOrderTransitions": "transitions.higher_order",
    "LogitTransitions": "transitions.logit",
    "LogitStart": "transitions.logit_start",
    "ObservedStart": "transitions.observed_start",
    "ContinuousTransitions": "transitions.continuous.operator",
    "StationaryStart": "transitions.stationary_start",
    "PerStepTransitions": "transitions.per_step",
    "NegativeBinomialDurations": "transitions.durations.parametric",
    "PoissonDurations": "transitions.durations.parametric",
    "TableDurations": "transitions.durations.semi_markov",
    "Tagger": "nlp.tagger.model",
    "Segmenter": "nlp.segmenter.model",
    "Tokeniser": "nlp.tokeniser.model",
    "HashedWeights": "nlp.hashed",
    "WeightTable": "nlp.tables",
    "StreamState": "streaming.recent",
    "Watched": "streaming.watched",
}
"""The module of each built-in type, which is imported only when the type is named."""


def type_named(name: str) -> type[Value]:
    """A built-in type, or a user's subclass that the running program has defined."""
    if name in MODULE_OF:
        built_in: type[Value] = getattr(import_module(f"markovia.{MODULE_OF[name]}"), name)
        return built_in
    if name not in (user_types := _user_types()):
        error = UnknownNameError("type", name, [*MODULE_OF, *user_types])
        raise ValueError(f"{error} (a class of your own must be imported before loading)")
    return user_types[name]


def name_of_type(kind: type[Value]) -> str:
    """The name under which `type_named` will find a class again."""
    if type_named(kind.__name__).__module__ != kind.__module__:
        raise ValueError(f"two classes are called {kind.__name__}; rename yours to save it")
    return kind.__name__


def _user_types() -> dict[str, type[Value]]:
    """The concrete subclasses of this package's models that were defined outside it."""
    kinds = [
        kind
        for kind in _subclasses(Value)
        if not kind.__module__.startswith("markovia.")
        and not (inspect.isabstract(kind) or kind.__init__ is Value.__init__)
    ]
    # A class that was redefined, as in a notebook, lingers. The one that has the name now wins.
    kinds.sort(key=lambda k: getattr(sys.modules.get(k.__module__), k.__name__, None) is k)
    return {kind.__name__: kind for kind in kinds}


def _subclasses(base: type[Value]) -> Iterator[type[Value]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
