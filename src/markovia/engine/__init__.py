"""Inference on a `Trellis`: exact, on every vector lane and every core.

Sequences are cut into pieces (`plan`), pieces are packed into blocks that fit in cache (`block`),
and the messages at the seams between pieces are guessed, checked and repaired (`passes`).
"""

from markovia.engine.decoding import best_paths
from markovia.engine.drawing import draw_paths
from markovia.engine.evaluation import carry, log_messages, log_totals
from markovia.engine.moves import Graph, Moves
from markovia.engine.ranking import k_best_paths
from markovia.engine.smoothing import Expectations, expectations, posterior
from markovia.engine.trellis import Impossible, Lookup, Trellis

__all__ = [
    "Expectations",
    "Graph",
    "Impossible",
    "Lookup",
    "Moves",
    "Trellis",
    "best_paths",
    "carry",
    "draw_paths",
    "expectations",
    "k_best_paths",
    "log_messages",
    "log_totals",
    "posterior",
]
