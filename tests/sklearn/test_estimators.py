"""The estimators as scripts and scikit-learn use them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from markovia.sklearn import GMMHMM, CategoricalHMM, GaussianHMM, MultinomialHMM, PoissonHMM
from markovia.sklearn.base import ConvergenceMonitor

TWO = np.array(([-1.0, 1] * 5 + [9, 11] * 5) * 2)[:, None]
NOISY = np.tile(np.repeat([[0, 0], [6, 3]], 20, axis=0), (5, 1))
NOISY = NOISY + np.random.default_rng(0).normal(size=NOISY.shape)
COUNTS = np.abs(NOISY).round().astype(int)


@pytest.mark.parametrize(("scale", "expected"), [(1, -67.1768), (1e-4, 301.2368)])
def test_the_default_fit_is_right_in_any_units(scale, expected):
    model = GaussianHMM(2, random_state=0, prior=None).fit(TWO * scale)
    assert model.score(TWO * scale) == pytest.approx(expected, abs=1e-3)
    assert model.monitor_.converged


def test_the_earthquakes_reach_the_published_fit(reference_data):
    counts = pd.read_csv(reference_data / "earthquakes.csv").iloc[:, -1:]
    assert PoissonHMM(3, random_state=1, prior=None).fit(counts).score(counts) == pytest.approx(
        -328.5275
    )


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (CategoricalHMM(2), COUNTS[:, :1]),
        (MultinomialHMM(2), COUNTS),
        (PoissonHMM(2), COUNTS),
        (GaussianHMM(2, "tied"), NOISY),
        (GMMHMM(2, 2, covariance_type="tied", n_iter=20), NOISY),
    ],
    ids=lambda value: type(value).__name__,
)
def test_estimators_clone_and_pickle(model, X):
    with pytest.raises(NotFittedError, match="startprob_"):
        model.score(X)
    assert type(model).__name__ in model._repr_html_()
    fitted = model.set_params(random_state=3).fit(X)
    assert fitted.score(X) >= fitted.monitor_.history[-1] - 1e-9
    assert pickle.loads(pickle.dumps(fitted)).score(X) == fitted.score(X)
    assert not hasattr(clone(fitted), "startprob_")
    assert clone(fitted).fit(X).score(X) == fitted.score(X)


def test_pipelines_and_grid_search():
    line = make_pipeline(StandardScaler(), GaussianHMM(2, random_state=0))
    line.fit(NOISY, gaussianhmm__lengths=[100, 100])
    assert line.predict(NOISY, lengths=[100, 100]).tolist() == ([0] * 20 + [1] * 20) * 5
    grid = {"gaussianhmm__n_components": [1, 2]}
    search = GridSearchCV(line, grid, cv=TimeSeriesSplit(2, test_size=40), error_score="raise")
    assert search.fit(NOISY).best_params_ == {"gaussianhmm__n_components": 2}


def test_an_edit_in_place_is_seen():
    model = PoissonHMM(1).fit([[2], [2]])
    assert model.score([[0]]) == pytest.approx(-2)
    model.lambdas_[0, 0] = 5
    assert model.score([[0]]) == pytest.approx(-5)


def test_given_parameters_keep_their_zeros_and_their_order():
    X = np.concatenate([NOISY[20:40], NOISY[:20]] * 3)
    model = GaussianHMM(2, init_params="cm", params="cmt", random_state=0)
    model.startprob_, model.transmat_ = [1, 0], [[0.5, 0.5], [0, 1]]
    model.fit(X, [40] * 3)
    np.testing.assert_allclose(model.transmat_, [[0.95, 0.05], [0, 1]], atol=1e-3)
    placed = GaussianHMM(2, init_params="stc")
    placed.means_ = [[8], [3]]
    np.testing.assert_allclose(placed.fit(TWO).means_, [[10], [0]], atol=1e-6)


def test_a_fixed_mean_gives_the_variance_about_it():
    model = GaussianHMM(1, params="c", init_params="stc")
    model.means_ = [[3]]
    assert model.fit([[-1], [1], [-1], [1]]).covars_.item() == pytest.approx(10)


@pytest.mark.parametrize("kind", ["diag", "spherical", "full", "tied"])
def test_min_covar_is_a_floor(kind):
    model = GaussianHMM(2, kind, min_covar=2, random_state=0).fit(NOISY)
    np.testing.assert_allclose(np.linalg.eigvalsh(model.covars_), 2)


def test_the_monitor_tells_the_truth_and_can_be_replaced(capsys):
    model = GaussianHMM(3, random_state=0).set_params(n_iter=2, verbose=True).fit(NOISY)
    assert (model.monitor_.iter, model.monitor_.converged) == (2, False)
    assert len(capsys.readouterr().err.splitlines()) == 2

    class Hasty(ConvergenceMonitor):
        converged = property(lambda self: self.iter == 3)

    model.set_params(n_iter=50, init_params="").monitor_ = Hasty(0, 50, False)
    assert model.fit(NOISY).monitor_.iter == 3


def test_the_map_decoder_returns_a_feasible_path():
    model = CategoricalHMM(3, algorithm="map")
    model.startprob_, model.transmat_ = [0.4, 0.3, 0.3], [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    model.emissionprob_ = np.ones((3, 1))
    log_probability, path = model.decode([[0], [0]])
    assert (path[1], np.exp(log_probability)) == (1, pytest.approx(0.3))
    assert path[0] != 0


def test_a_parameter_that_would_be_lost_is_named():
    model = GaussianHMM(2)
    model.means_ = [[0], [1]]
    with pytest.warns(UserWarning, match="means_ is set"):
        model.fit(TWO)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianHMM(2, "diagonal").fit(TWO), "covariance_type.*'diag'"),
        (lambda: GaussianHMM(2, transmat_prior=0.5).fit(TWO), "transmat_prior must be at least 1"),
        (lambda: GaussianHMM(2, implementation="fast").fit(TWO), "implementation"),
        (lambda: GaussianHMM(2).fit(TWO, [3, 4]), "lengths sum to 7"),
        (lambda: setattr(GaussianHMM(2), "covars_", [[1], [1], [1]]), r"covars_ must have shape"),
        (lambda: CategoricalHMM(2, n_features=2).fit([[0], [2]]), "symbol 2"),
        (lambda: CategoricalHMM(2).fit([[1], [-1]]), "symbol -1"),
        (lambda: CategoricalHMM(2).fit([[10**12], [0]]), "n_features.*limit"),
        (lambda: MultinomialHMM(2, n_trials=3).fit([[1, 2], [1, 1]]), "n_trials"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_hook_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="_do_mstep"):
        type("Mine", (GaussianHMM,), {"_do_mstep": None})
