"""A model among threads and processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import markovia as mk

MODEL = mk.HMM([1, 0], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 2], [1, 2]), ["calm", "wild"])
# Some of these are long enough to use the library's own threads.
SERIES = [MODEL.sample(n, seed=n).observations for n in (50, 300_000, 2000, 200_000)]


def answers(model, data):
    step = mk.fit(data, initial=model, max_iterations=1)
    tables = model.decode(data).indices, model.posterior(data)
    return model.log_likelihood(data), step.model, joblib.hash(tables)


@pytest.fixture(scope="module")
def expected():
    return [answers(MODEL, data) for data in SERIES]


def test_threads_share_a_model_that_has_cached_nothing_yet(expected):
    fresh = pickle.loads(pickle.dumps(MODEL))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answers, [fresh] * 16, SERIES * 4)) == expected * 4


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_processes_work_after_the_parent_has_used_its_threads(method, expected):
    with multiprocessing.get_context(method).Pool(1) as pool:
        scores = pool.map_async(MODEL.log_likelihood, SERIES).get(timeout=120)
    assert scores == [each[0] for each in expected]


def test_whole_fits_come_back_from_joblib():
    short = [data[:500] for data in SERIES[1:3]]
    fits = joblib.Parallel(2)(joblib.delayed(mk.fit)(data, 2) for data in short)
    for fit, data in zip(fits, short, strict=True):
        here = mk.fit(data, 2)
        assert (fit.model, fit.icl) == (here.model, here.icl)


@pytest.mark.parametrize("transitions", ["logit", "sparse", "order(2)", "durations(poisson)"])
def test_a_fit_pickles_with_any_transitions(transitions):
    data = mk.Sequences(SERIES[0], covariates=np.arange(50))
    fit = mk.fit(data, 2, transitions=transitions, n_starts=1, max_iterations=3)
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy.model, copy.bic, copy.icl) == (fit.model, fit.bic, fit.icl)
