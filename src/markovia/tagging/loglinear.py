"""Log-linear choice among labels, from features that are present or absent."""

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.kernels.compiling import lean_kernel

ABSENT = 0
"""The key that fills the place of a feature which an example lacks."""
RATE = 0.2


def fit_log_linear(
    features: Ints, answers: Ints, choices: Ints, priors: Floats, passes: int, caution: float
) -> tuple[Ints, Ints, Floats]:
    """Log weights that turn log `priors` over `choices` into the probability of each answer.

    `features` is (examples, features). `choices` and `priors` have a row for each example, or
    one for all. The result is (keys, labels, weights), for each feature and answer seen together.
    The method is AdaGrad, whose sums of squared gradients begin at `caution`.
    """
    n_labels = int(choices.max(initial=0)) + 1
    present = features != ABSENT
    keys, numbers = np.unique(features[present], return_inverse=True)
    sizes = present.sum(axis=1)
    cells = np.sort(numbers * n_labels + answers.repeat(sizes))
    owners, labels = np.divmod(cells[np.diff(cells, prepend=-1) > 0], n_labels)
    offsets = np.searchsorted(owners, np.arange(len(keys) + 1))
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1).astype(np.uint32)[numbers]
    bounds = np.append(0, sizes.cumsum())
    state = np.zeros((len(labels), 3), np.float32)
    state[:, 0], state[:, 2] = labels, caution
    scores, errors = np.zeros((2, n_labels))
    shuffler = np.random.default_rng(0)
    for _ in range(passes):
        order = shuffler.permutation(len(answers))
        _descend(order, bounds, spans, answers, choices, priors, state, scores, errors)
    return keys[owners], labels, state[:, 1].astype(np.float64)


@lean_kernel
def _descend(
    order: Ints,
    bounds: Ints,
    spans: Ints,
    answers: Ints,
    choices: Ints,
    priors: Floats,
    state: Floats,
    scores: Floats,
    errors: Floats,
) -> None:
    """One pass. A row of `state` is a label, its weight and its sum of squared gradients."""
    for example in order:
        for label in range(len(scores)):
            scores[label] = errors[label] = 0
        for feature in range(bounds[example], bounds[example + 1]):
            for at in range(spans[feature, 0], spans[feature, 1]):
                scores[np.uint32(state[at, 0])] += state[at, 1]
        offered, prior = choices[example % len(choices)], priors[example % len(choices)]
        top, total = -np.inf, 0.0
        for at in range(len(offered)):
            top = max(top, scores[offered[at]] + prior[at])
        for at in range(len(offered)):
            share = np.exp(scores[offered[at]] + prior[at] - top)
            errors[offered[at]] += share
            total += share
        for label in range(len(errors)):
            errors[label] /= total
        errors[answers[example]] -= 1
        if errors[answers[example]] > -0.005:
            continue
        for feature in range(bounds[example], bounds[example + 1]):
            for at in range(spans[feature, 0], spans[feature, 1]):
                error = np.float32(errors[np.uint32(state[at, 0])])
                state[at, 2] += error * error
                state[at, 1] -= np.float32(RATE) * error / np.sqrt(state[at, 2])
