"""Log-linear (softmax) classifiers, trained by AdaGrad (Duchi, Hazan and Singer, 2011).

A label's score is the sum of the weights of its (feature, label) pairs. `fit_sparse` keeps a weight
for each pair that was observed, which suits many labels; `fit_hashed` uses feature hashing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Array, Ints
from markovia.engine.cpu.simd.operations import get
from markovia.nlp.hashed import MAX_SIZE, MIN_SIZE, hashed_index
from markovia.nlp.tables import SCALE

_WEIGHT, _SQUARES, _LABEL = range(3)
"""Columns of the optimiser's state. `_SQUARES` is AdaGrad's sum of squared gradients."""
_NEGLIGIBLE = 0.005
"""A smaller gradient is not worth the time of an update."""

Choices: TypeAlias = tuple[Array, Array, Array]
"""Each example's labels, the scores that weights add to (times `SCALE`), and how many it has."""


class AdaGrad(NamedTuple):
    """The optimiser's settings. Each sum of squared gradients starts at `damping`."""

    epochs: int
    rate: float
    damping: float

    def shuffles(self, n_examples: int) -> Iterator[Ints]:
        """The order of the examples in each epoch. The fixed seed makes training deterministic."""
        generator = np.random.default_rng(0)
        return (generator.permutation(n_examples) for _ in range(self.epochs))


def fit_sparse(features: Ints, gold: Ints, n_labels: int, adagrad: AdaGrad) -> tuple[Array, ...]:
    """(keys, labels, weights) of the observed pairs. Labels count from 1; 0 pads `features`."""
    present = features != 0
    keys, codes = np.unique(features[present], return_inverse=True)
    sizes = present.sum(axis=1)
    pairs = np.sort(codes * (n_labels + 1) + gold.repeat(sizes))
    feature_of, labels = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], n_labels + 1)
    firsts = np.searchsorted(feature_of, np.arange(len(keys) + 1))
    extents = np.stack([firsts[:-1], firsts[1:]], axis=1).astype(np.uint32)[codes]
    offsets, scores = np.append(0, sizes.cumsum()), np.empty(n_labels, np.float32)
    state = np.zeros((len(labels), 3), np.float32)
    state[:, _SQUARES], state[:, _LABEL] = adagrad.damping, labels - 1
    for order in adagrad.shuffles(len(gold)):
        _sparse_epoch(order, offsets, extents, gold - 1, state, np.float32(adagrad.rate), scores)
    return keys[feature_of], labels, state[:, _WEIGHT].astype(np.float64)


def fit_hashed(features: Array, gold: Ints, among: Choices, size: int, adagrad: AdaGrad) -> Array:
    """A table of over `size` weights, within its limits. `gold` is each correct label's column."""
    state = np.zeros((np.clip(1 << size.bit_length(), MIN_SIZE, MAX_SIZE), 2), np.float32)
    state[:, _SQUARES] = adagrad.damping
    scores, gold = np.empty(among[0].shape[1]), np.ascontiguousarray(gold)
    for order in adagrad.shuffles(len(gold)):
        _hashed_epoch(order, features, gold, among, state, adagrad.rate, scores)
    return state[:, _WEIGHT]


@inlined
def _softmax_gradient(scores: Array, n_labels: int, gold: int) -> None:
    """Turn scores, in place, into the gradient of the cross-entropy: softmax less 1 at `gold`."""
    top, total = scores[0], np.float32(0)
    for label in range(n_labels):
        top = max(top, scores[label])
    for label in range(n_labels):
        scores[label] = np.exp(scores[label] - top)
        total += scores[label]
    for label in range(n_labels):
        scores[label] /= total
    scores[gold] -= 1


@inlined
def _adagrad_step(state: Array, at: int, gradient: float, rate: float) -> None:
    state[at, _SQUARES] += np.float32(gradient * gradient)
    state[at, _WEIGHT] -= np.float32(rate * gradient) / np.sqrt(state[at, _SQUARES])


@lean_kernel
def _sparse_epoch(
    order: Ints, offsets: Ints, extents: Array, gold: Ints, state: Array, rate: Any, scores: Array
) -> None:
    for example in order:
        for label in range(len(scores)):
            scores[label] = 0
        for feature in range(offsets[example], offsets[example + 1]):
            for at in range(extents[feature, 0], extents[feature, 1]):
                scores[np.uint32(state[at, _LABEL])] += state[at, _WEIGHT]
        _softmax_gradient(scores, len(scores), gold[example])
        if scores[gold[example]] > -_NEGLIGIBLE:
            continue
        for feature in range(offsets[example], offsets[example + 1]):
            for at in range(extents[feature, 0], extents[feature, 1]):
                _adagrad_step(state, at, scores[np.uint32(state[at, _LABEL])], rate)


@lean_kernel
def _hashed_epoch(
    order: Ints, keys: Array, gold: Ints, among: Choices, state: Array, rate: float, scores: Array
) -> None:
    labels, base_scores, sizes = among
    for example in order:
        features, size = keys[example], sizes[example]
        for rank in range(size):
            total = np.float32(0)
            for key in features:
                total += get(state, hashed_index(state, key, labels[example, rank]), _WEIGHT)
            scores[rank] = base_scores[example, rank] / SCALE + total
        _softmax_gradient(scores, size, gold[example])
        for rank in range(size):
            label, gradient = labels[example, rank], scores[rank]
            if abs(gradient) > _NEGLIGIBLE:
                for key in features:
                    _adagrad_step(state, hashed_index(state, key, label), gradient, rate)
