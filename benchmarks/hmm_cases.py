"""Models and data for the inference benchmark, as plain arrays that any library can take."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import markovia as mk

SYMBOLS = 32


@dataclass
class Case:
    """`family` is "categorical", "diagonal" or "full"; `emitted` holds its parameters."""

    family: str
    start: np.ndarray
    matrix: np.ndarray
    emitted: tuple
    lengths: np.ndarray
    values: np.ndarray = None

    def model(self):
        if self.family == "categorical":
            emissions = mk.Categorical(*self.emitted)
        else:
            name = "variances" if self.family == "diagonal" else "covariances"
            emissions = mk.Gaussian(self.emitted[0], **{name: self.emitted[1]})
        return mk.HMM(self.start, self.matrix, emissions)

    def data(self):
        """As hmmlearn takes it: the steps end to end, and the lengths."""
        return mk.Sequences(self.values, self.lengths)

    def spans(self):
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self.lengths]))]


def operations(model, data):
    """Our answers, in the form that `hmm_peers` describes."""
    return {
        "score": lambda: model.log_likelihood(data),
        "Viterbi": lambda: model.decode(data).indices,
        "posterior": lambda: model.posterior(data),
        "EM step": lambda: mk.fit(data, initial=model, max_iterations=1).model.transitions,
    }


def transitions(kind, states, rng):
    eye, weights = np.eye(states), rng.dirichlet(np.ones(states), states)
    distance = np.subtract.outer(np.arange(states), np.arange(states))
    matrix = {
        "dense": weights + eye,
        "sticky": weights * 1e-3 + eye,
        "banded": (weights + eye / states) * (np.abs(distance) <= 2),
        "left-to-right": eye + 0.02 * (distance == -1),
    }[kind]
    return matrix / matrix.sum(axis=1, keepdims=True)


def build(family, lengths, states, columns=1, moves="dense", apart=1.5, noise=False):
    """A seeded model, with data drawn from it or else noise. `apart` is the spread of the means."""
    rng = np.random.default_rng(states)
    matrix = transitions(moves, states, rng)
    start = np.eye(states)[0] if moves == "left-to-right" else rng.dirichlet(np.full(states, 5))
    if family == "categorical":
        emitted = (rng.dirichlet(np.full(SYMBOLS, 2 / apart), states),)
    else:
        spreads = rng.uniform(0.5, 1.5, (states, columns))
        if family == "full":
            mixing = rng.normal(0, columns**-0.5, (states, columns, columns))
            spreads = mixing @ mixing.mT + spreads[:, None] * np.eye(columns)
        emitted = rng.normal(0, apart, (states, columns)), spreads
    case = Case(family, start, matrix, emitted, np.array(lengths))
    rows = case.lengths.sum()
    if not noise:
        case.values = case.model().sample(lengths, seed=rng).observations
    elif family == "categorical":
        case.values = rng.integers(0, SYMBOLS, rows)
    else:
        case.values = rng.normal(0, apart, (rows, columns))
    if family != "categorical":
        case.values = case.values.reshape(rows, columns)
    return case
