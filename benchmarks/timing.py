"""How every benchmark times a call and prints a table."""

import math
import time
from statistics import geometric_mean

__all__ = ["best_time", "contest", "geometric_mean", "print_heading", "print_row", "timed"]


def best_time(call, repeats=15, budget=1.0):
    """Seconds for the fastest of several calls, after one that warms caches and compilers."""
    call()
    times = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def contest(ours, theirs, check, budget=0.4):
    """Time our calls and the peers' alike: one warm-up each, then the same number of repeats.

    Both are dicts of calls by name, and `check` takes our answer, a peer's, and that peer's name.
    Returns two dicts of least seconds. A peer is left out if its warm-up was so much slower than
    another peer's time that it cannot be the fastest.
    """
    answers, warm_ups = [call() for call in ours.values()], {}
    for name, call in theirs.items():
        found, warm_ups[name] = timed(call)
        check(answers[0], found, name)
    repeats = min(max(round(budget / min(warm_ups.values())), 2), 15)

    def least(call):
        return min(timed(call)[1] for _ in range(repeats))

    seconds = {}
    for name in sorted(warm_ups, key=warm_ups.get):
        best = min(seconds.values(), default=math.inf)
        if warm_ups[name] < best + min(3 * best, 0.3):
            seconds[name] = least(theirs[name])
    time.sleep(0.02)  # A peer's threads may spin for a while after its call.
    return {name: least(call) for name, call in ours.items()}, seconds


def timed(call):
    """The result of one call, and its seconds."""
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def print_row(*cells):
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*names):
    """The top of a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
