"""How time and peak memory grow when the data grows tenfold."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import markovia as mk
from benchmarks.timing import best_time, print_row

SMALL = 100_000
MOVES = 0.8 * np.eye(5) + 0.04
MODEL = mk.HMM(np.full(5, 0.2), MOVES, mk.Gaussian(np.arange(5), 0.5))
WEAR = MODEL.replace(
    start=0, transitions=np.eye(5) + 1e-4 * (np.eye(5, k=1) - np.diag([1] * 4 + [0]))
)


def step(model, data):
    return mk.fit(data, initial=model, max_iterations=1)


def jobs(n, folder):
    """Each feature as a call on `n` steps."""
    drawn, rng = MODEL.sample(n, seed=0), np.random.default_rng(0)
    values, words = drawn.observations, np.array(list("abcde"), object)[drawn.indices].tolist()
    ragged = np.split(values, np.unique(rng.integers(1, n, n // 30)))
    gaps = np.where(rng.random(n) < 0.5, np.nan, values)
    windy = mk.Sequences(values, covariates={"wind": rng.normal(size=n)})
    table = pd.DataFrame({"id": np.arange(n) % 100, "t": rng.permutation(n), "x": values})
    table.to_csv(path := folder / f"{n}.csv", index=False)
    for name in [
        "log_likelihood",
        "log_forward",
        "log_backward",
        "decode",
        "filter",
        "posterior",
        "posterior_path",
        "forecast",
        "step_log_likelihoods",
        "pseudo_residuals",
    ]:
        yield name, partial(getattr(MODEL, name), values)
    yield "5 best paths", partial(MODEL.best_paths, values, 5)
    yield "5 drawn paths", partial(MODEL.sample_paths, values, 5, 0)
    yield "time until a state", partial(MODEL.time_until, values, [4])
    yield "segments", MODEL.decode(values).segments
    yield "sample", partial(MODEL.sample, n, 0)
    yield "EM step", partial(step, MODEL, values)
    yield "EM step, ragged", partial(step, MODEL, ragged)
    yield "EM step, half missing", partial(step, MODEL, gaps)
    yield "EM step, left to right", partial(step, WEAR, values)
    short = mk.Sequences(values[:2000], covariates={"wind": windy.covariates["wind"][:2000]})
    for emissions, transitions in [
        ("student_t", None), ("mixture(2)", None), ("autoregression(2)", None),
        (None, "logit"), (None, "order(2)"), (None, "durations(table, longest=20)"),
    ]:  # fmt: skip
        model = mk.fit(
            short, 3, emissions, transitions=transitions or "matrix", n_starts=1, max_iterations=5
        )
        yield f"EM step, {emissions or transitions}", partial(step, model.model, windy)
    yield "default fit", partial(mk.fit, values, 3)
    yield "counting known states", partial(mk.fit, mk.Sequences(words, known_states=drawn.states))
    yield "fit_chain, order 3", partial(mk.fit_chain, words, 3)
    yield "stream", lambda: mk.Stream(MODEL).extend(values)
    yield "from_table", partial(mk.Sequences.from_table, table, "x", "id", "t")
    yield "read", partial(mk.read, path, "x", "id", "t")


def cost(call):
    seconds = best_time(call, repeats=5, budget=0.5)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array((seconds, peak))


def main():
    print_row("Feature", f"ms at {SMALL:,} steps", "Time at ten times", "Memory")
    print_row(*["---"] * 4)
    with tempfile.TemporaryDirectory() as name:
        sizes = jobs(SMALL, Path(name)), jobs(10 * SMALL, Path(name))
        for (feature, small), (_, large) in zip(*sizes, strict=True):
            base = cost(small)
            print_row(feature, f"{base[0] * 1e3:.1f}", *(f"{x:.1f}×" for x in cost(large) / base))
