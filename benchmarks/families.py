"""EM steps of the emission families, and fits of switching regressions, beside their peers."""

import logging
import warnings
from functools import partial

import numpy as np

import markovia as mk
from benchmarks.hmm_cases import transitions
from benchmarks.timing import best_time, print_row

timed = partial(best_time, repeats=7, budget=0.3)


def model_of(family):
    states = family.n_states
    matrix = transitions("dense", states, np.random.default_rng(states))
    return mk.HMM(np.full(states, 1 / states), matrix, family)


def em_step(model, data):
    return mk.fit(data, initial=model, max_iterations=1).model


def gmm(states, components, columns, structure):
    from hmmlearn.hmm import GMMHMM

    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(components, 5), states)
    means = rng.normal(0, 1.5, (states * components, columns))
    normals = mk.Gaussian(means, rng.uniform(0.5, 1.5, means.shape), structure=structure)
    spreads = normals.variances if structure == "diagonal" else normals.covariances

    def peer():
        found = GMMHMM(states, components, covariance_type=structure[:4])
        found._init = lambda *_: None  # It would run k-means even with every parameter given.
        found.n_features, found.weights_ = columns, weights
        found.means_ = means.reshape(states, components, columns)
        found.covars_ = spreads.reshape(states, components, *spreads.shape[1:])
        found._init_covar_priors()
        found._fix_priors_shape()
        return found

    return mk.Mixture(weights, normals), peer, "means_", lambda family: family.components.means


def multinomial(states, outcomes, trials):
    from hmmlearn.hmm import MultinomialHMM

    table = np.random.default_rng(0).dirichlet(np.full(outcomes, 5), states)

    def peer():
        found = MultinomialHMM(states, n_trials=trials)
        found.emissionprob_ = table
        return found

    return mk.Multinomial(table, trials), peer, "emissionprob_", lambda family: family.probabilities


def peer_step(build, model, data, implementation):
    peer = build().set_params(n_iter=1, init_params="", implementation=implementation)
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    return peer.fit(data.values.reshape(data.n_steps, -1), data.lengths)


def against_hmmlearn():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    print_row(
        "EM step", "sequences × steps", "Markovia, ms", "hmmlearn scaling, ms", "times faster"
    )
    print_row(*["---"] * 5)
    for name, lengths, (family, build, attribute, own) in (
        ("GMM, 3 states × 2, 1-D", [1000], gmm(3, 2, 1, "diagonal")),
        ("GMM, 4 states × 3, 1-D", [100_000], gmm(4, 3, 1, "diagonal")),
        ("GMM, 8 states × 4, diagonal 13-D", [200] * 100, gmm(8, 4, 13, "diagonal")),
        ("GMM, 4 states × 3, full 5-D", [50_000], gmm(4, 3, 5, "full")),
        ("multinomial, 3 states, 6 outcomes", [1000], multinomial(3, 6, 10)),
        ("multinomial, 4 states, 10 outcomes", [50_000], multinomial(4, 10, 20)),
        ("multinomial, 8 states, 100 outcomes", [100] * 50, multinomial(8, 100, 50)),
    ):
        model = model_of(family)
        data = model.sample(lengths, seed=0).data
        ours, theirs = (
            partial(em_step, model, data),
            partial(peer_step, build, model, data, "scaling"),
        )
        found, expected = ours(), theirs()
        np.testing.assert_allclose(found.transitions, expected.transmat_, atol=1e-8)
        learned = own(found.emissions).ravel(), getattr(expected, attribute).ravel()
        np.testing.assert_allclose(*learned, atol=1e-8)
        first, second = timed(ours), timed(theirs)
        size = f"{len(lengths):,} × {lengths[0]:,}"
        print_row(name, size, f"{first * 1e3:.2f}", f"{second * 1e3:.1f}", f"{second / first:.1f}")


def against_statsmodels():
    """Its fit climbs from one start, so the default search is timed beside one start of ours."""
    from statsmodels.datasets import macrodata
    from statsmodels.tsa.api import MarkovRegression

    headings = (
        "statsmodels, ms",
        "one start, ms",
        "times faster",
        "default search, ms",
        "times faster",
    )
    print_row("switching regression", *headings, "search's gain in log-likelihood")
    print_row(*["---"] * 7)
    macro, rng = macrodata.load_pandas().data, np.random.default_rng(0)
    cases = {"T-bill rate, 2 states, 203 steps": (2, macro.tbilrate, macro[["infl"]])}
    for states, steps in ((2, 2000), (3, 1000)):
        family = mk.Regression(np.arange(states), rng.normal(0, 1, (states, 2)), 0.5)
        table = rng.normal(size=(steps, 2))
        drawn = model_of(family).sample(steps, seed=0, covariates=table).observations
        cases[f"simulated, {states} states, {steps:,} steps"] = states, drawn, table
    for name, (states, *arrays) in cases.items():
        values, table = map(np.asarray, arrays)
        data = mk.Sequences(values, covariates=table)
        ours = partial(mk.fit, data, states, "regression", start="stationary", prior=None)
        peer = MarkovRegression(values, states, exog=table, switching_variance=True)
        theirs = partial(peer.fit, return_params=True)  # Without its standard errors.
        with warnings.catch_warnings(action="ignore"):
            reached, slow = peer.loglike(theirs()), timed(theirs)
        gain = ours().log_likelihood - reached
        assert min(gain, ours(n_starts=1).log_likelihood - reached) > -1e-3, name
        cells = [f"{slow * 1e3:.0f}"]
        for seconds in (timed(partial(ours, n_starts=1)), timed(ours)):
            cells += f"{seconds * 1e3:.1f}", f"{slow / seconds:.1f}"
        print_row(name, *cells, f"{gain:.3f}")


def scalar_families(steps=1_000_000):
    """pylibhmm is not among the peers, so each is set beside our own Gaussian or Poisson step."""
    print_row(f"EM step, 4 states, 1 × {steps:,}", "ms", "beside", "times as long")
    print_row(*["---"] * 4)
    four = np.arange(1.0, 5)
    measures = [
        *(mk.Gaussian(four * 2, 1), mk.Exponential(four**2), mk.Gamma(four * 2, four)),
        *(mk.LogNormal(four, 0.5), mk.Weibull(four, four**2), mk.Beta(four * 2, 10 / four)),
        *(mk.VonMises(four * 1.5 - 3, 3), mk.StudentT(four * 2, 1, 4)),
        mk.ZeroInflated(0.2 / four, mk.Gamma(four * 2, four)),
    ]
    counts = [
        *(mk.Poisson(four**2), mk.Bernoulli(four / 5), mk.Binomial(four / 5, 20)),
        mk.NegativeBinomial(four**2, 3),
    ]
    for families in (measures, counts):
        times = {}
        for family in families:
            model, name = model_of(family), type(family).__name__
            times[name] = timed(partial(em_step, model, model.sample(steps, seed=0).data))
            base = next(iter(times))
            print_row(name, f"{times[name] * 1e3:.1f}", base, f"{times[name] / times[base]:.2f}")


def main():
    for part in (against_hmmlearn, against_statsmodels, scalar_families):
        part()
        print()
