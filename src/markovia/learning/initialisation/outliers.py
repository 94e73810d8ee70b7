"""The slices of large data that a model explains worst, where a rare state may lie."""

from dataclasses import replace

import numpy as np

from markovia import engine
from markovia.core.logs import log
from markovia.core.types import Floats, Ints
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import SLICE_LENGTH, MemorySource, Source
from markovia.out_of_core.chunks import MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages

WIDTHS = (1, 8, 64)
"""The numbers of consecutive steps that are scored together: a mild burst shows only over many."""
N_WORST = 12
"""The slices that are kept for each width."""
MAX_LEVELS = 200
MAX_CELLS = 1 << 21
"""The probabilities that are held at a time, for data in memory."""


def is_sampled_whole(source: Source) -> bool:
    """Whether `source.covering_sample()` is all of the data."""
    n_steps = source.covering_sample().n_steps
    return isinstance(source, MemorySource) or source.chunks.n_steps == n_steps


def covariate_steps(source: Source) -> Ints:
    """A step for each level of a covariate. A sample that lacks one leaves its slope arbitrary."""
    if not (data := source.covering_sample()).covariates:
        return np.empty(0, np.int64)
    if is_sampled_whole(source):
        from markovia.out_of_core.scan.summaries import steps_by_value

        by_column = sorted(map(steps_by_value, data.covariates.values()), key=len)
        return np.array([at for steps in by_column for at in steps.values()][:MAX_LEVELS], np.int64)
    steps = source.chunks.index.covering_steps
    return np.asarray(steps[:: 1 + len(steps) // MAX_LEVELS])


def worst_explained(source: Source, model: HMM) -> Ints:
    """Steps in and around the slices of all the data that `model` explains worst."""
    size = max(MAX_CELLS // model.expanded.n_expanded, 1024)
    sample = source.covering_sample()
    chunks = MemoryChunks(sample, size) if is_sampled_whole(source) else source.chunks
    messages = BoundaryMessages(chunks, model)
    messages.propagate()
    entries = {at: (messages.alpha_in(at),) for at in range(chunks.n_chunks)}
    scores, rows = np.dstack(list(messages.each(_worst_in_chunk, entries)))
    firsts = chunks.index.bounds[:-1] - chunks.continues[:-1]
    steps = rows.astype(np.int64) + firsts.repeat(N_WORST)
    steps = np.take_along_axis(steps, np.argsort(-scores, kind="stable")[:, :N_WORST], 1)
    around = steps.reshape(-1, 1) + np.array((-1, 0, 1)) * WIDTHS[-1] // 2
    return np.unique(around.clip(0, chunks.n_steps - 1))


def _worst_in_chunk(model: HMM, encoded: EncodedData, entry: Floats | None) -> Floats:
    """(2, widths, N_WORST) how unusual each of the worst slices is, and its worst row."""
    trellis = encoded.trellis(model, entry)
    posterior = engine.posterior(replace(trellis, state_of=trellis.emission_of))
    rows, occupancy = np.arange(len(posterior)), np.maximum(posterior.sum(axis=0), 1e-300)
    logs = np.where(posterior > 0, model.emissions.log_likelihoods(encoded.values_at(rows)), 0)
    logs *= posterior
    # Against each state's own mean, or a wide state would always seem the worst.
    misfit = posterior @ (logs.sum(axis=0) / occupancy) - logs.sum(axis=1)
    rarity = -posterior @ log(occupancy / occupancy.sum()).clip(-30)
    sums = np.append(0, misfit).cumsum()
    worst = np.zeros((2, len(WIDTHS), N_WORST))
    for at, width in enumerate(WIDTHS):
        ends = np.minimum(rows + (width + 1) // 2, len(rows))
        scores = np.abs(sums[ends] - sums[np.maximum(rows - width // 2, 0)])
        scores = scores + rarity if width == 1 else scores
        by_slice = np.pad(scores, (0, -len(rows) % SLICE_LENGTH)).reshape(-1, SLICE_LENGTH)
        slices = np.argsort(-by_slice.max(axis=1), kind="stable")[:N_WORST]
        worst_rows = slices * SLICE_LENGTH + by_slice[slices].argmax(axis=1)
        given_rows = [encoded.given_row(row) - encoded.given_row(0) for row in worst_rows]
        worst[:, at, : len(slices)] = scores[worst_rows], given_rows
    return worst
