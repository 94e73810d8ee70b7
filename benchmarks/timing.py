"""How every benchmark times a call and prints a table."""

import time
from statistics import geometric_mean

__all__ = ["best_time", "geometric_mean", "print_heading", "print_row", "timed"]


def best_time(call, repeats=15, budget=1.0):
    """Seconds for the fastest of several calls, after one that warms caches and compilers."""
    call()
    times = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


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
