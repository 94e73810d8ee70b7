"""The default prior and given ones, against algebra and SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

import markovia as mk
from markovia.core.priors import Dirichlet
from markovia.emissions.discrete.poisson import GammaRates
from markovia.emissions.gaussian.prior import NormalInverseWishart
from tests.learning.models import sticky

close = np.testing.assert_allclose
LABELLED = mk.Sequences(list("aab"), known_states=[0, 0, 1])


def test_the_default_is_a_sequence_on_the_start_and_a_tenth_on_each_row():
    model = mk.fit(LABELLED).model
    close(model.start, [0.75, 0.25])
    close(model.transitions, [[0.5, 0.5], [0.5, 0.5]])
    close(model.emissions.probabilities, [[2.05 / 2.1, 0.05 / 2.1], [0.05 / 1.1, 1.05 / 1.1]])


def test_small_weights_do_not_strengthen_the_default():
    light = mk.Sequences(list("aab"), known_states=[0, 0, 1], weights=[1e-3])
    close(
        mk.fit(light).model.emissions.probabilities, mk.fit(LABELLED).model.emissions.probabilities
    )


def test_a_fit_says_which_prior_it_used():
    plain = mk.fit(LABELLED, prior=None)
    for fit, prior, words in [
        (mk.fit(LABELLED), "auto", "default weak prior"),
        (plain, None, "maximum likelihood"),
        (mk.fit(LABELLED, initial=plain.model), None, "maximum likelihood"),
        (mk.fit(LABELLED, prior=mk.Prior(start=1)), "given", "given prior"),
    ]:
        assert fit.prior == prior
        assert words in str(fit)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_the_default_follows_the_units(scale, shift):
    data = sticky(mk.Gaussian([[0, 0], [5, 5]], 1)).sample(40, 0).observations
    one, other = (mk.fit(each, 2).model.emissions for each in (data, data * [scale, 1] + shift))
    close((other.means - shift) / [scale, 1], one.means, atol=1e-4)
    close(other.variances / [scale**2, 1], one.variances, rtol=1e-4)


@pytest.mark.parametrize("initial", [None, mk.HMM([1], [[1]], mk.Poisson([0]))])
def test_a_prior_lifts_a_rate_from_0(initial):
    prior, family = mk.Prior(emissions=1, observations=[1]), None if initial else "poisson"
    close(mk.fit([0, 0, 0, 0], 1, family, initial=initial, prior=prior).model.emissions.rates, 0.2)


def test_a_prior_keeps_the_zeros_of_an_initial_model():
    initial = mk.HMM([1], [[1]], mk.Categorical([[0.5, 0.5, 0]], "abc"))
    model = mk.fit("aab", initial=initial, prior=mk.Prior(emissions=1)).model
    close(model.emissions.probabilities, [[0.6, 0.4, 0]])


def test_observations_without_a_weight_are_refused():
    with pytest.raises(ValueError, match="need a weight"):
        mk.fit([0, 1, 2], 1, "poisson", prior=mk.Prior(observations=[1]))


def test_a_prior_on_transitions_goes_to_each_of_their_matrices():
    data = mk.Sequences(list("aaaaa"), known_states=[0, 0, 1, 1, 0])
    model = mk.fit(data, transitions="per_step(period=2)", prior=mk.Prior(transitions=1)).model
    close(model.transitions.matrices * 3, [[[1, 2], [2, 1]], [[2, 1], [1, 2]]])


def assert_proportional(prior, families, density):
    close(np.diff([prior.log_density(each) - density(each) for each in families]), 0, atol=1e-9)


def test_the_densities_are_the_named_distributions():
    assert_proportional(
        Dirichlet(np.array([[1, 0, 2.5]])),
        [mk.Categorical([row]) for row in ([0.2, 0.3, 0.5], [0.6, 0.1, 0.3])],
        lambda each: stats.dirichlet.logpdf(each.probabilities[0], [2, 1, 3.5]),
    )
    assert_proportional(
        GammaRates(np.array([[2.0]]), np.array([[0.5]])),
        [mk.Poisson([1]), mk.Poisson([7])],
        lambda each: stats.gamma.logpdf(each.rates[0], 3, scale=2),
    )
    coins = [mk.Bernoulli([0.2]), mk.Bernoulli([0.7])]
    assert_proportional(
        coins[0].prior_from(np.array([[1.0], [0.0]]), np.array([[2.0], [3.0]])),
        coins,
        lambda each: stats.beta.logpdf(each.probabilities[0], 3, 4),
    )
    scatter, row = np.array([[2, 0.5], [0.5, 1]]), np.ones((1, 2))
    assert_proportional(
        NormalInverseWishart(row, 3 * row, scatter[None], 9 * row),
        [mk.Gaussian([[0, 2]], covariances=[scatter]), mk.Gaussian([[3, 1]], 2, structure="full")],
        # Its `degrees` are the inverse Wishart's, plus the columns, plus 2.
        lambda each: (
            stats.invwishart.logpdf(each.covariances[0], 5, scatter)
            + stats.multivariate_normal.logpdf(each.means[0], [1, 1], each.covariances[0] / 3)
        ),
    )
