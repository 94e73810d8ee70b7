"""Log-linear choice among many labels, with weights only for the pairs that were seen together."""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints

ABSENT = 0
"""The key that fills the place of a feature which an example lacks."""
RATE, CAUTION = 0.2, 0.3
STEPS, PASSES = 20_000, (3, 8)
"""A small vocabulary needs more passes to take enough steps."""


def fit_log_linear(features: Ints, answers: Ints, n_labels: int) -> tuple[Ints, Ints, Floats]:
    """(keys, labels, log weights) that predict each answer, from 1 to `n_labels`.

    `features` is (examples, features). The method is AdaGrad, whose sums of squared gradients
    begin at `CAUTION`.
    """
    present = features != ABSENT
    keys, numbers = np.unique(features[present], return_inverse=True)
    sizes = present.sum(axis=1)
    cells = np.sort(numbers * (n_labels + 1) + answers.repeat(sizes))
    owners, labels = np.divmod(cells[np.diff(cells, prepend=-1) > 0], n_labels + 1)
    offsets = np.searchsorted(owners, np.arange(len(keys) + 1))
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1).astype(np.uint32)[numbers]
    bounds = np.append(0, sizes.cumsum())
    state = np.zeros((len(labels), 3), np.float32)
    state[:, 0], state[:, 2] = labels - 1, CAUTION
    errors, shuffler = np.empty(n_labels, np.float32), np.random.default_rng(0)
    for _ in range(np.clip(STEPS // max(len(answers), 1), *PASSES)):
        _descend(shuffler.permutation(len(answers)), bounds, spans, answers, state, RATE, errors)
    return keys[owners], labels, state[:, 1].astype(np.float64)


@lean_kernel
def _descend(
    order: Ints,
    bounds: Ints,
    spans: Array,
    answers: Ints,
    state: Array,
    rate: float,
    errors: Array,
) -> None:
    """One pass. A row of `state` is a label less 1, its weight and its sum of squared gradients."""
    for example in order:
        for label in range(len(errors)):
            errors[label] = 0
        for feature in range(bounds[example], bounds[example + 1]):
            for at in range(spans[feature, 0], spans[feature, 1]):
                errors[np.uint32(state[at, 0])] += state[at, 1]
        top, total = errors[0], np.float32(0)
        for label in range(len(errors)):
            top = max(top, errors[label])
        for label in range(len(errors)):
            errors[label] = np.exp(errors[label] - top)
            total += errors[label]
        for label in range(len(errors)):
            errors[label] /= total
        errors[answers[example] - 1] -= 1
        if errors[answers[example] - 1] > -0.005:
            continue
        for feature in range(bounds[example], bounds[example + 1]):
            for at in range(spans[feature, 0], spans[feature, 1]):
                error = errors[np.uint32(state[at, 0])]
                state[at, 2] += error * error
                state[at, 1] -= np.float32(rate) * error / np.sqrt(state[at, 2])
