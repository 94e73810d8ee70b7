"""An operator's class, given to `fit`, stands for its spelling."""

import numpy as np
import pytest

import markovia as mk

RNG = np.random.default_rng(0)
DATA = mk.Sequences(RNG.poisson([1, 1, 1, 9, 9, 9] * 10), [6] * 10, {"x": RNG.normal(size=60)})


@pytest.mark.parametrize(
    ("kind", "spelling"),
    [
        (mk.LogitTransitions, "logit"),
        (mk.PerStepTransitions, "per_step"),
        (mk.PoissonDurations, "durations(poisson)"),
        (mk.NegativeBinomialDurations, "durations"),
    ],
)
def test_a_class_fits_as_its_spelling(kind, spelling):
    options = {"n_starts": 1, "max_iterations": 3}
    if "durations" in spelling:
        options["allowed"] = [[0, 1], [1, 0]]
    by_class, spelled = (
        mk.fit(DATA, 2, "poisson", transitions=each, **options).model for each in (kind, spelling)
    )
    assert type(by_class.transitions) is kind
    assert by_class == spelled


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        (mk.HigherOrderTransitions, r"order\(2\)"),
        (mk.TableDurations, "longest=30"),
        (mk.Transitions, "initial="),
    ],
)
def test_a_class_that_needs_more_says_what(kind, remedy):
    with pytest.raises(ValueError, match=remedy):
        mk.fit(DATA, 2, "poisson", transitions=kind)
