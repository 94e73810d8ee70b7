"""The ways in which users call, beside hmmlearn's defaults: small, ragged, labelled and untidy."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import markovia as mk
from benchmarks.hmm_cases import SYMBOLS, build, operations
from benchmarks.hmm_peers import check, hmmlearn, hmmlearn_model
from benchmarks.timing import best_time, print_heading, print_row

FIRST_SCORE = """import markovia as mk
mk.HMM([.5, .5], [[.9, .1], [.2, .8]], mk.Gaussian([0, 3], [1, 1])).log_likelihood([.1, 2.9])"""
FIRST_COMMAND = "fit example:seattle-weather --columns temp_max,temp_min,wind --states 3"


def uses():
    """Each use's title, its arrays for hmmlearn, and the model and data as a user passes them."""
    rng = np.random.default_rng(0)
    for title, *shape in (
        ("100 symbols, 3 states", "categorical", [100], 3),
        ("100 numbers, 3 states", "diagonal", [100], 3),
        ("1,000 numbers, 2 states", "diagonal", [1000], 2),
        ("10,000 rows of 3, 5 states", "full", [10**4], 5, 3),
        ("30,000 symbols, 11 states", "categorical", [30_000], 11),
        ("3,000 rows of 39, 37 states", "diagonal", [3000], 37, 39),
    ):
        case = build(*shape)
        yield title, case, case.model(), case.values
    short = rng.integers(2, 30, 5000)
    for title, *shape in (
        ("list of 5,000 short arrays of symbols", "categorical", short, 5),
        ("list of 5,000 short arrays of numbers", "diagonal", short, 3, 2),
        ("lengths from 1 to 50,000", "diagonal", np.geomspace(1, 50_000, 40).astype(int), 7),
    ):
        case = build(*shape)
        yield title, case, case.model(), [case.values[span] for span in case.spans()]

    case, names = build("categorical", short, 5), np.array([f"w{at}" for at in range(SYMBOLS)])
    model = case.model().replace(emissions=mk.Categorical(*case.emitted, names))
    words = names[case.values]
    yield "5,000 lists of strings", case, model, [words[span].tolist() for span in case.spans()]
    for length in len(words), 100:
        case = replace(case, lengths=np.array([length]), values=case.values[:length])
        for title, container in (
            ("one list of strings", np.ndarray.tolist),
            ("NumPy strings", np.array),
            ("pandas strings", pd.Series),
            ("pandas strings as categories", partial(pd.Series, dtype="category")),
            ("Polars strings", pl.Series),
        ):
            yield f"{title}, {length:,} steps", case, model, container(words[:length])

    case = build("full", [10**5], 3, 2)
    columns = dict(zip("xy", case.values.T, strict=True))
    model = case.model().replace(columns=columns)
    yield "pandas table", case, model, pd.DataFrame(columns)
    yield "Polars table", case, model, pl.DataFrame(columns)

    case = build("categorical", [10**5], 6, moves="sticky")
    yield "states that last 1,000 steps", case, case.model(), case.values
    case = build("categorical", [10**5], 6)
    for table in case.matrix, case.emitted[0]:  # As late iterations of EM leave them.
        table[(rng.random(table.shape) < 0.3) & ~np.eye(*table.shape, dtype=bool)] = 1e-310
        table /= table.sum(axis=1, keepdims=True)
    case.values = case.model().sample(10**5, seed=0).observations
    yield "denormal parameters", case, case.model(), case.values


def cell(ours, theirs):
    return f"{ours * 1e3:.3g} ms, {theirs / ours:.1f}x"


def coding_time(model, case):
    """Seconds to turn a list of strings into the integers that hmmlearn must be given."""
    symbols = model.emissions.symbols
    words, codes = symbols.take(case.values).tolist(), {word: at for at, word in enumerate(symbols)}
    return best_time(lambda: np.fromiter(map(codes.__getitem__, words), np.int64))


def compare_uses():
    print("With strings, hmmlearn's time includes one pass through a dictionary to number them.")
    print_heading("beside hmmlearn's defaults", "score", "Viterbi", "posterior", "EM step")
    for title, case, model, data in uses():
        peer, cells = hmmlearn(case), []
        coding = coding_time(model, case) if "strings" in title else 0
        for operation, call in operations(model, data).items():
            check(case, operation, call(), peer[operation](), "hmmlearn")
            ours, theirs = (best_time(each, 200, 0.1) for each in (call, peer[operation]))
            cells.append(cell(ours, coding + theirs))
        print_row(title, *cells)


def compare_gaps():
    """No peer takes missing values, so the yardstick is the same data with none."""
    print_heading("30% missing, beside none", "score", "Viterbi", "posterior", "EM step")
    for family, columns in ("categorical", 1), ("diagonal", 1), ("diagonal", 5), ("full", 5):
        case = build(family, [10**5], 5, columns)
        is_missing = np.random.default_rng(0).random(case.values.shape) < 0.3
        both = np.where(is_missing, np.nan, case.values), case.values
        times = [map(best_time, operations(case.model(), data).values()) for data in both]
        print_row(f"{family}, {columns} column(s)", *map(cell, *times))


def compare_sampling():
    print_heading("sampling", "beside hmmlearn")
    for family, lengths, columns in (
        ("categorical", [20_000], 1),
        ("diagonal", [20_000], 1),
        ("full", [20_000], 4),
        ("categorical", [20] * 1000, 1),
    ):
        case = build(family, lengths, 4, columns)
        peer, ours = hmmlearn_model(case), best_time(partial(case.model().sample, lengths, seed=0))
        theirs = best_time(lambda peer=peer, lengths=lengths: list(map(peer.sample, lengths)))
        print_row(f"{family}, {len(lengths):,} x {lengths[0]:,}", cell(ours, theirs))


def process_time(*arguments, **environment):
    began = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - began


def compare_processes():
    def warm(*arguments, **environment):
        return min(process_time(*arguments, **environment) for _ in range(3))

    peer, command = warm("-c", "import hmmlearn.hmm"), ["-m", "markovia", *FIRST_COMMAND.split()]
    with tempfile.TemporaryDirectory() as cache:
        first = process_time(*command, NUMBA_CACHE_DIR=cache)
        later = warm(*command, NUMBA_CACHE_DIR=cache)
    print_heading("a whole process", f"as a share of `import hmmlearn.hmm`, {peer:.2f} s")
    for title, seconds in (
        ("import, build a model and score", warm("-c", FIRST_SCORE)),
        ("markovia --help", warm("-m", "markovia", "--help")),
        ("the README's first command", later),
        ("its first-time compilation", first - later),
    ):
        print_row(title, f"{seconds:.2f} s, {seconds / peer:.2f}")


TABLES = {
    "uses": compare_uses,
    "gaps": compare_gaps,
    "sampling": compare_sampling,
    "processes": compare_processes,
}


def main(names=()):
    for name in names or TABLES:
        TABLES[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
