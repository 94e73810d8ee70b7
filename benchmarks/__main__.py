"""Run Markovia beside its peers: `python -m benchmarks [PART ...]`, every part by default."""

import importlib
import sys
import warnings

import markovia as mk

PARTS = [
    "inference",
    "interfaces",
    "adapter",
    "small_fits",
    "fitting",
    "search",
    "intervals",
    "growth",
    "chains",
    "families",
    "formulas",
    "multistate",
    "bands",
    "transitions",
    "tagging",
    "scaling",
    "files",
]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    warnings.simplefilter("ignore", mk.FitWarning)  # Many parts time just a few iterations.
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        importlib.import_module(f"benchmarks.{part}").main()
