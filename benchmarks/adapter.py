"""`markovia.sklearn` beside the engine that it wraps, and beside the same script on hmmlearn."""

import numpy as np
from hmmlearn import hmm as hmmlearn

import markovia as mk
from benchmarks.hmm_cases import SYMBOLS, build
from benchmarks.timing import best_time, print_row
from markovia.sklearn import hmm as adapter

SHAPES = {
    "categorical 1 x 150, 3 states": ("categorical", [150], 3),
    "Gaussian 1 x 200, 3 states": ("diagonal", [200], 3),
    "categorical 1 x 1,000,000, 2 states": ("categorical", [10**6], 2),
    "categorical 2,000 x 25, 16 states": ("categorical", [25] * 2000, 16),
    "diagonal 13-D 100 x 200, 8 states": ("diagonal", [200] * 100, 8, 13),
    "full 8-D 1 x 30,000, 8 states": ("full", [30_000], 8, 8),
}
ITERATIONS = 5


def estimator(library, case):
    options = {"init_params": "", "n_iter": ITERATIONS, "tol": -np.inf, "implementation": "scaling"}
    if case.family == "categorical":
        model = library.CategoricalHMM(len(case.start), n_features=SYMBOLS, **options)
        (model.emissionprob_,) = case.emitted
    else:
        model = library.GaussianHMM(len(case.start), case.family[:4], covars_prior=0, **options)
        model.means_, model.covars_ = case.emitted
    model.startprob_, model.transmat_ = case.start, case.matrix
    return model


def script(library, case, X, lengths):
    model = estimator(library, case)
    return {
        "score": lambda: model.score(X, lengths),
        "predict": lambda: model.predict(X, lengths),
        "predict_proba": lambda: model.predict_proba(X, lengths),
        "fit": lambda: estimator(library, case).fit(X, lengths).transmat_,
    }


def engine(case, X, lengths):
    model, limits = case.model(), {"max_iterations": ITERATIONS, "tolerance": 0}
    return {
        "score": lambda: model.log_likelihood(mk.Sequences(X, lengths)),
        "predict": lambda: model.decode(mk.Sequences(X, lengths)).indices,
        "predict_proba": lambda: model.posterior(mk.Sequences(X, lengths)),
        "fit": lambda: mk.fit(mk.Sequences(X, lengths), initial=case.model(), **limits),
    }


def main():
    print("The adapter's time, that as a multiple of the engine's, and its lead over hmmlearn's")
    print(f"faster mode, scaling. A fit is {ITERATIONS} iterations.\n")
    print_row("", "score", "predict", "predict_proba", "fit")
    print_row(*["---"] * 5)
    for title, shape in SHAPES.items():
        case = build(*shape)
        X = case.values.reshape(len(case.values), -1)
        lengths = case.lengths if len(case.lengths) > 1 else None
        ours, theirs = (script(library, case, X, lengths) for library in (adapter, hmmlearn))
        cells = []
        for operation, direct in engine(case, X, lengths).items():
            np.testing.assert_allclose(ours[operation](), theirs[operation](), rtol=1e-9, atol=1e-9)
            calls = ours[operation], direct, theirs[operation]
            own, bare, peer = (best_time(call, repeats=200, budget=0.2) for call in calls)
            cells.append(f"{own * 1e3:.3g} ms, {own / bare:.2f}, {peer / own:.1f}x")
        print_row(title, *cells)
