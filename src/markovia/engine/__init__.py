"""Exact inference on a `Trellis`: forward-backward, Viterbi and posterior sampling.

Read `reference.py` first. It has the algorithms as a textbook writes them.

- `trellis.py`: what every operation takes, and what it returns.
- `graph.py`: the transitions, as weighted edges between states.
- `cpu/`: the same algorithms compiled, on every SIMD lane and every core.
- `uncompiled.py`: what runs instead under `NUMBA_DISABLE_JIT=1`, built on `reference.py`.
- `sampling.py`, `k_best.py`, `support.py`: posterior sampling, k-best Viterbi, and the search for
  impossible observations.
"""

from markovia.engine.cpu.counts import expected_counts
from markovia.engine.cpu.forward import boundary_message, log_likelihoods, log_messages
from markovia.engine.cpu.forward_backward import posterior
from markovia.engine.cpu.viterbi import viterbi
from markovia.engine.graph import TransitionGraph, TransitionWeights
from markovia.engine.k_best import k_best_paths
from markovia.engine.sampling import sample_paths
from markovia.engine.trellis import EmissionTable, ExpectedCounts, Trellis

__all__ = [
    "EmissionTable",
    "ExpectedCounts",
    "TransitionGraph",
    "TransitionWeights",
    "Trellis",
    "boundary_message",
    "expected_counts",
    "k_best_paths",
    "log_likelihoods",
    "log_messages",
    "posterior",
    "sample_paths",
    "viterbi",
]
