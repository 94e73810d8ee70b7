"""Inference on a `Trellis`: exact, on every vector lane and every core.

Sequences are cut into pieces (`plan`), pieces are packed into blocks that fit in cache (`block`),
and the messages at the seams between pieces are guessed, checked and repaired (`passes`).
"""

from markovia.engine.cpu.forward import boundary_message, log_likelihoods, log_messages
from markovia.engine.cpu.forward_backward import ExpectedCounts, expected_counts, posterior
from markovia.engine.cpu.viterbi import viterbi
from markovia.engine.graph import TransitionGraph, TransitionWeights
from markovia.engine.k_best import k_best_paths
from markovia.engine.sampling import sample_paths
from markovia.engine.trellis import EmissionTable, Trellis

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
