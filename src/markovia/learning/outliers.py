"""The stretches of large data that a model explains worst, where a rare state may lie."""

import numpy as np

from markovia import engine
from markovia.core.logs import log
from markovia.core.types import Floats, Ints
from markovia.hmm.model import HMM
from markovia.hmm.observed import Observed
from markovia.hmm.relay import Relay
from markovia.learning.sources import STRETCH
from markovia.sequences import Sequences
from markovia.sequences.pieces import Pieces

WIDTHS = (1, 8, 64)
"""The runs of steps that are judged together: a mild burst shows only over many."""
N_WORST = 12
"""The stretches that are kept for each width."""


def with_worst_explained(pieces: Pieces, model: HMM, starts: Ints, stops: Ints) -> Sequences:
    """The sample between `starts` and `stops`, and the worst explained stretches of all the data."""
    relay, every = Relay(pieces, model), range(pieces.n_pieces)
    relay.settle()
    parts = relay.each(_worst_in_piece, {at: (relay.entry(at),) for at in every})
    scores, rows = np.dstack(list(parts))
    firsts = pieces.outline.bounds[:-1] - pieces.continues[:-1]
    steps = rows.astype(np.int64) + firsts.repeat(N_WORST)
    steps = np.take_along_axis(steps, np.argsort(-scores, kind="stable")[:, :N_WORST], 1).ravel()
    owners, offsets = pieces.sequence_at(steps), pieces.outline.offsets
    begins, ends = offsets[owners], offsets[owners + 1]
    # A stretch is as long as the sample's own, which leaves short sequences whole.
    reach = max(int((stops - starts).max()), STRETCH)
    is_long = ends - begins > reach
    begins = np.where(is_long, np.maximum(steps - STRETCH // 2, begins), begins)
    ends = np.where(is_long, np.minimum(steps + STRETCH // 2, ends), ends)
    return pieces.spans(*_united(np.append(starts, begins), np.append(stops, ends)))


def _worst_in_piece(model: HMM, observed: Observed, entry: Floats | None) -> Floats:
    """(2, widths, N_WORST) how unusual each of the worst stretches is, and its worst row."""
    trellis = observed.trellis(model, entry)
    shares = engine.posterior(trellis)
    rows = np.arange(len(shares))
    logs = np.where(shares > 0, model.emissions.evidence(observed.values_at(rows)), 0)
    masses = np.maximum(shares.sum(axis=0), 1e-300)
    # Against each state's own mean, or a wide state would always seem the worst.
    shortfalls = shares @ (np.vecdot(shares, logs, axis=0) / masses) - np.vecdot(shares, logs)
    rarities = -shares @ log(masses / masses.sum()).clip(-30)
    sums = np.append(0, shortfalls).cumsum()
    worst = np.zeros((2, len(WIDTHS), N_WORST))
    for at, width in enumerate(WIDTHS):
        ends = np.minimum(rows + (width + 1) // 2, len(rows))
        scores = np.abs(sums[ends] - sums[np.maximum(rows - width // 2, 0)])
        scores = scores + rarities if width == 1 else scores
        by_stretch = np.pad(scores, (0, -len(rows) % STRETCH)).reshape(-1, STRETCH)
        chosen = np.argsort(-by_stretch.max(axis=1), kind="stable")[:N_WORST]
        places = chosen * STRETCH + by_stretch[chosen].argmax(axis=1)
        worst[:, at, : len(chosen)] = scores[places], places
    return worst


def _united(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """The same steps, in stretches that do not overlap."""
    order = starts.argsort(kind="stable")
    starts, stops = starts[order], np.maximum.accumulate(stops[order])
    is_new = np.append(True, starts[1:] >= stops[:-1])
    return starts[is_new], stops[np.append(is_new[1:], True)]
