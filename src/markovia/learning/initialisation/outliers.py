"""The stretches of large data that a model explains worst, where a rare state may lie."""

import numpy as np

from markovia import engine
from markovia.core.logs import log
from markovia.core.types import Floats, Ints
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import SLICE_LENGTH, MemorySource, Source
from markovia.out_of_core.chunks import Chunks, MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages

WIDTHS = (1, 8, 64)
"""The runs of steps that are judged together: a mild burst shows only over many."""
N_WORST = 12
"""The stretches that are kept for each width."""
CELLS = 1 << 21
"""The probabilities that are held at a time, for data in memory."""


def worst_explained(source: Source, model: HMM) -> Ints:
    """Steps in and around the stretches of all the data that `model` explains worst."""
    pieces: Chunks
    if isinstance(source, MemorySource) or source.pieces.n_steps == source.survey().n_steps:
        pieces = MemoryChunks(source.survey(), max(CELLS // model.operator.n_expanded, 1024))
    else:
        pieces = source.pieces
    relay = BoundaryMessages(pieces, model)
    relay.settle()
    parts = relay.each(_worst_in_piece, {at: (relay.entry(at),) for at in range(pieces.n_pieces)})
    scores, rows = np.dstack(list(parts))
    firsts = pieces.outline.bounds[:-1] - pieces.continues[:-1]
    steps = rows.astype(np.int64) + firsts.repeat(N_WORST)
    steps = np.take_along_axis(steps, np.argsort(-scores, kind="stable")[:, :N_WORST], 1)
    around = steps.reshape(-1, 1) + np.array((-1, 0, 1)) * WIDTHS[-1] // 2
    return np.unique(around.clip(0, pieces.n_steps - 1))


def _worst_in_piece(model: HMM, observed: EncodedData, entry: Floats | None) -> Floats:
    """(2, widths, N_WORST) how unusual each of the worst stretches is, and its worst row."""
    trellis = observed.trellis(model, entry)
    shares = engine.posterior(trellis)
    rows = np.arange(len(shares))
    logs = np.where(shares > 0, model.emissions.log_likelihoods(observed.values_at(rows)), 0)
    masses = np.maximum(shares.sum(axis=0), 1e-300)
    # Against each state's own mean, or a wide state would always seem the worst.
    logs *= shares
    shortfalls = shares @ (logs.sum(axis=0) / masses) - logs.sum(axis=1)
    rarities = -shares @ log(masses / masses.sum()).clip(-30)
    sums = np.append(0, shortfalls).cumsum()
    worst = np.zeros((2, len(WIDTHS), N_WORST))
    for at, width in enumerate(WIDTHS):
        ends = np.minimum(rows + (width + 1) // 2, len(rows))
        scores = np.abs(sums[ends] - sums[np.maximum(rows - width // 2, 0)])
        scores = scores + rarities if width == 1 else scores
        by_stretch = np.pad(scores, (0, -len(rows) % SLICE_LENGTH)).reshape(-1, SLICE_LENGTH)
        chosen = np.argsort(-by_stretch.max(axis=1), kind="stable")[:N_WORST]
        places = chosen * SLICE_LENGTH + by_stretch[chosen].argmax(axis=1)
        worst[:, at, : len(chosen)] = scores[places], places
    return worst
