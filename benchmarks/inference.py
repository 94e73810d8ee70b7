"""Score, Viterbi, posterior and one EM step, beside the fastest peer of each.

`python -m benchmarks.inference [WORD ...]` times only the rows whose title has all the words.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

import markovia as mk
from benchmarks.hmm_cases import build, operations
from benchmarks.hmm_peers import PEERS, check, hmmlearn, pylibhmm
from benchmarks.timing import best_time, contest, geometric_mean, print_heading, print_row
from markovia.core.threads import limited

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
LOG_MODE_MOST = 8
"""With more states, hmmlearn's log mode takes minutes and is never the fastest."""


class Cell(NamedTuple):
    """Our seconds on all threads and on one, and each peer's on as many as it likes."""

    name: str
    seconds: float
    on_one_thread: float
    peers: dict

    def lead(self, one_thread=False):
        return min(self.peers.values()) / (self.on_one_thread if one_thread else self.seconds)

    def __str__(self):
        fastest = min(self.peers, key=self.peers.get)
        return f"{self.seconds * 1e3:.3g} ms, {self.lead():.1f}x {fastest}"


def compare(title, case, peers, earlier=None):
    """Print a row, and return its cells. Only the peers timed in an `earlier` row take part."""
    offered, cells = {name: peer(case) for name, peer in peers.items()}, []
    for at, (operation, call) in enumerate(operations(case.model(), case.data()).items()):
        names = earlier[at].peers if earlier else offered
        theirs = {name: offered[name][operation] for name in names if operation in offered[name]}
        ours = {"all threads": call, "one thread": limited(1)(call)}
        seconds, theirs = contest(ours, theirs, partial(check, case, operation))
        cells.append(Cell(f"{title}, {operation}", *seconds.values(), theirs))
    print_row(title, *cells, ", ".join(f"{cell.lead(one_thread=True):.1f}x" for cell in cells))
    return cells


def table(heading, cases, earlier=None):
    """Print the rows of (title, case, peers), their mean and every loss. Returns them by title."""
    rows = {}
    for title, case, peers in cases:
        if not rows:
            print_heading(heading, *OPERATIONS, "the same on one thread")
        rows[title] = compare(title, case, peers, (earlier or {}).get(title))
    cells = [cell for row in rows.values() for cell in row]
    for threads, one_thread in (("All threads", False), ("One thread", True)) if cells else ():
        leads = {cell.name: cell.lead(one_thread) for cell in cells}
        mean, least = geometric_mean(leads.values()), min(leads.values())
        losses = "; ".join(f"{name} ({lead:.2f}x)" for name, lead in leads.items() if lead < 1)
        print(f"\n{threads}: geometric mean {mean:.1f}x, least {least:.1f}x.", end=" ")
        print(f"Losses: {losses or 'none'}.")
    return rows


def matmul_rate():
    """Floating-point operations a second, on matrices large enough for BLAS to do its best."""
    square = np.random.default_rng(0).random((1024, 1024))
    return 2 * 1024**3 / best_time(partial(np.matmul, square, square))


def main(words=()):
    def chosen(shapes, source):
        return [(n, s) for n, s in shapes.items() if all(w in f"{n}, {source}" for w in words)]

    def usual(source):
        for title, shape in chosen(SHAPES, source):
            case = build(*shape, noise=source == "noise")
            yield title, case, PEERS | LOG_MODE if len(case.start) <= LOG_MODE_MOST else PEERS

    print(f"{mk.get_threads()} threads. Our time, and how many times that the fastest peer takes.")
    drawn = table("data: drawn", usual("drawn"))
    table("data: noise", usual("noise"), drawn)
    left_to_right = (
        (title, build(*shape, moves="left-to-right"), LOG_MODE | {"pylibhmm": pylibhmm})
        for title, shape in chosen(LEFT_TO_RIGHT, "drawn")
    )
    table("where only logarithms are exact", left_to_right)
    if large := [title for title in drawn if SHAPES[title][2] >= 64]:
        peak = matmul_rate()
        print_heading(f"share of numpy.matmul's {peak / 1e9:.0f} GFLOP/s", "score", "posterior")
        for title in large:
            (_, lengths, states), (score, _, posterior, _) = SHAPES[title], drawn[title]
            product = 2 * states**2 * sum(lengths) / peak
            shares = product / score.seconds, 2 * product / posterior.seconds
            print_row(title, *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main(sys.argv[1:])
