"""Score, Viterbi, posterior and one EM step, beside the fastest peer of each.

`python -m benchmarks.inference [WORD ...]` times only the rows whose title has all the words.
"""

import sys
from functools import partial

import numpy as np

import markovia as mk
from benchmarks.hmm_cases import build, operations
from benchmarks.hmm_peers import PEERS, check, hmmlearn
from benchmarks.timing import best_time, geometric_mean, print_heading, print_row, timed

SHAPES = {
    "categorical 1 x 1,000,000, 2 states": ("categorical", [10**6], 2),
    "categorical 1 x 1,000,000, 8 states": ("categorical", [10**6], 8),
    "categorical 10,000 x 25, 16 states": ("categorical", [25] * 10**4, 16),
    "categorical 1 x 100,000, 64 states": ("categorical", [10**5], 64),
    "categorical 100 x 200, 256 states": ("categorical", [200] * 100, 256),
    "Gaussian 1 x 1,000,000, 4 states": ("diagonal", [10**6], 4),
    "diagonal 13-D 500 x 200, 8 states": ("diagonal", [200] * 500, 8, 13),
    "full 8-D 1 x 100,000, 8 states": ("full", [10**5], 8, 8),
}
LEFT_TO_RIGHT = {
    "left-to-right categorical 1 x 100,000, 5 states": ("categorical", [10**5], 5),
    "left-to-right categorical 20 x 1,000, 30 states": ("categorical", [1000] * 20, 30),
    "left-to-right diagonal 13-D 500 x 200, 8 states": ("diagonal", [200] * 500, 8, 13),
}
OPERATIONS = "score", "Viterbi", "posterior", "EM step"
LOG_MODE = {"hmmlearn log": hmmlearn}
LONG = 1.0
"""Seconds beyond which a peer's first call is taken for its time."""
LOG_MODE_MOST = 8
"""With more states, hmmlearn's log mode takes minutes and is never the fastest."""


def compare(title, case, peers):
    """Print a row of ratios to the fastest of `peers`. Returns the ratios and our seconds."""
    offered = {name: peer(case) for name, peer in peers.items()}
    ratios, seconds, cells = {}, {}, []
    for operation, call in operations(case.model(), case.data()).items():
        answer, theirs = call(), {}
        for name, calls in offered.items():
            if operation in calls:
                found, theirs[name] = timed(calls[operation])
                check(case, operation, answer, found, name)
        close = [name for name, first in theirs.items() if first < 2 * min(theirs.values())]
        for name in close if min(theirs.values()) < LONG else ():
            theirs[name] = min(theirs[name], best_time(offered[name][operation], budget=0.3))
        fastest = min(theirs, key=theirs.get)
        seconds[operation] = best_time(call, budget=0.4)
        ratios[operation] = theirs[fastest] / seconds[operation]
        cells.append(f"{seconds[operation] * 1e3:.3g} ms, {ratios[operation]:.1f}x {fastest}")
    print_row(title, *cells)
    return list(ratios.values()), seconds


def summarise(ratios):
    if ratios:
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


def matmul_rate():
    """Floating-point operations a second, on matrices large enough for BLAS to do its best."""
    square = np.random.default_rng(0).random((1024, 1024))
    return 2 * 1024**3 / best_time(partial(np.matmul, square, square))


def main(words=()):
    def chosen(shapes, source):
        return {n: s for n, s in shapes.items() if all(w in f"{n}, {source}" for w in words)}

    print(f"{mk.get_threads()} threads. Our time, and how many times that the fastest peer takes.")
    rates = {}
    for source in "drawn", "noise":
        ratios = []
        for title, shape in chosen(SHAPES, source).items():
            if not ratios:
                print_heading(f"data: {source}", *OPERATIONS)
            case = build(*shape, noise=source == "noise")
            states = len(case.start)
            with_logs = states <= LOG_MODE_MOST and source == "drawn"
            row, seconds = compare(title, case, PEERS | LOG_MODE if with_logs else PEERS)
            ratios += row
            if states >= 64 and source == "drawn":
                product = 2 * states**2 * len(case.values)
                rates[title] = product / seconds["score"], 2 * product / seconds["posterior"]
        summarise(ratios)
    if shapes := chosen(LEFT_TO_RIGHT, "drawn").items():
        print_heading("where only the log mode is exact", *OPERATIONS)
    rows = [
        compare(title, build(*shape, moves="left-to-right"), LOG_MODE) for title, shape in shapes
    ]
    summarise([ratio for row, _ in rows for ratio in row])
    if rates:
        peak = matmul_rate()
        print_heading(f"share of numpy.matmul's {peak / 1e9:.0f} GFLOP/s", "score", "posterior")
        for title, reached in rates.items():
            print_row(title, *(f"{rate / peak:.0%}" for rate in reached))


if __name__ == "__main__":
    main(sys.argv[1:])
