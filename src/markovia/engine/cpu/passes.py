"""The messages that cross the seams, in one direction."""

from functools import partial

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.blocks import NOTHING, Block, on_block
from markovia.engine.cpu.plan import BLOCK_CELLS, IDLE, Layout, Plan
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.packing import hand_over
from markovia.engine.cpu.simd.semirings import LOWEST
from markovia.engine.trellis import Trellis


def normalised(messages: Floats, axis: int = -1) -> tuple[Floats, Floats]:
    """Log messages less their largest entries, and those entries."""
    tops = messages.max(axis=axis, keepdims=True)
    return messages - np.maximum(tops, LOWEST), tops.squeeze(axis)


def agree(first: Floats, second: Floats) -> Bools:
    """Where normalised log messages match: to eleven digits, however small, or both at zero."""
    first, second = np.maximum(first, LOWEST), np.maximum(second, LOWEST)
    return np.abs(first - second) <= 1e-11 - 1e-13 * first


class Pass:
    """The message into and out of every piece of a plan, forwards or backwards.

    A piece may be swept from a guessed message. The guess stands only if the piece before it
    then hands over the same message; `settle` sees to that.
    """

    def __init__(
        self, trellis: Trellis, plan: Plan, backward: bool, best: bool, carries: bool = False
    ) -> None:
        self.trellis, self.plan, self.backward, self.best = trellis, plan, backward, best
        self.totals = np.empty(plan.n_pieces + 1)
        """By piece: the log weight of all its paths, given its incoming message."""
        given = trellis.log_end if backward else trellis.log_start
        self.first = np.zeros(plan.size.slots) if given is None else given
        self.tracks_messages = plan.has_seams or carries or self.first.ndim == 2
        if self.tracks_messages:
            self.incoming = np.zeros((plan.n_pieces + 1, plan.size.slots))
            self.outgoing = np.empty_like(self.incoming)
            self.gains = np.empty_like(self.totals)
            """By piece: the log factor taken out of its outgoing message."""
            self.incoming[plan.bounds[1:] - 1 if backward else plan.bounds[:-1]] = self.first
            self.givers = plan.seams + backward
            self.takers = plan.seams + (not backward)

    def messages_into(self, layout: Layout) -> Floats:
        """(groups, slots, lanes), or one group if they are all alike."""
        if self.tracks_messages:
            return self.incoming.take(layout.pieces, axis=0).transpose(0, 2, 1).copy()
        return self.first.repeat(layout.lanes).reshape(1, -1, layout.lanes)

    def sweep(self, block: Block, kept: Floats = NOTHING, keep_weighed: bool = False) -> None:
        """Sweep a block's pieces from their present messages, and record what comes out."""
        incoming = self.messages_into(block.layout)
        outgoing = np.empty(incoming.shape) if self.tracks_messages else NOTHING
        logs = block.sweep(self.backward, incoming, outgoing, kept, keep_weighed)
        self._record(block.layout.pieces, outgoing, logs)

    def guess(self, block: Block) -> None:
        """Take what comes out of a block of run-ups for the messages into their pieces."""
        layout = block.layout
        found = np.zeros((layout.groups, block.slots, layout.lanes))
        logs = block.sweep(self.backward, np.zeros_like(found[:1]), found)
        hand_over(layout.pieces, found, logs, self.incoming, self.gains)
        self.incoming[IDLE] = 0

    def _record(self, pieces: Ints, outgoing: Floats, logs: Floats) -> None:
        self.totals[pieces.ravel()] = logs[1]
        if self.tracks_messages:
            hand_over(pieces, outgoing, logs, self.outgoing, self.gains)

    def sweep_all(self, layouts: list[Layout]) -> None:
        parallel_map(partial(on_block, self.trellis, job=self.sweep, best=self.best), layouts)

    def settle(self) -> Ints:
        """Sweep again until every seam agrees. Returns the pieces whose message had to change."""
        changed = [np.empty(0, np.int64)]
        # Where guesses fail only here and there, or slowly improve, all of them are redone at
        # once. That is given up when it has cost a fair part of going through in order.
        budget = 3 * self.plan.n_pieces + 4 * WIDTH
        while self.plan.has_seams:
            wrong = ~agree(self.incoming[self.takers], self.outgoing[self.givers]).all(axis=1)
            stale = self.takers[wrong]
            if not len(stale):
                break
            self.incoming[stale] = self.outgoing[self.givers[wrong]]
            budget -= max(len(stale), 2 * WIDTH)
            if budget < 0:
                changed.append(self.in_order(stale))
                break
            self.sweep_all(self.plan.arrange(stale))
            changed.append(stale)
        return np.concatenate(changed)

    def in_order(self, pieces: Ints) -> Ints:
        """Sweep from the earliest of these pieces in each sequence to that sequence's end."""
        plan = self.plan
        pieces = pieces[::-1] if self.backward else pieces
        owners, earliest = np.unique(plan.owners[pieces], return_index=True)
        firsts = pieces[earliest]
        counts = (
            firsts + 1 - plan.bounds[owners] if self.backward else plan.bounds[owners + 1] - firsts
        )
        order = np.argsort(-counts, kind="stable")
        lanes = WIDTH if plan.size.fits_lanes and counts.sum() > 4 * counts.max() else 1
        order = np.concatenate((order, np.full(-len(order) % lanes, IDLE))).reshape(-1, lanes)
        chains = []
        for group in order:
            ranks = np.arange(counts[group[0]])[:, None]
            chain = firsts[group] + (-ranks if self.backward else ranks)
            chains.append(np.where((ranks < counts[group]) & (group != IDLE), chain, IDLE))
        parallel_map(self._follow, chains)
        return np.concatenate([chain[chain != IDLE] for chain in chains])

    def _follow(self, chain: Ints) -> None:
        """Sweep pieces (ranks, lanes) of which each lane is a run of neighbours."""
        plan, lanes = self.plan, chain.shape[1]
        per_block = max(
            2 * BLOCK_CELLS // (plan.size.slots * lanes * plan.lengths[chain[0]].max()), 1
        )
        message = self.incoming[chain[0]].T
        for first in range(0, len(chain), per_block):
            pieces = chain[first : first + per_block]
            messages = np.empty((len(pieces) + 1, plan.size.slots, lanes))
            messages[0] = message
            # The two views overlap, so each group starts from what the one before it wrote.
            job = partial(
                Block.sweep, backward=self.backward, incoming=messages[:-1], outgoing=messages[1:]
            )
            logs = on_block(self.trellis, Layout(pieces, plan.starts, plan.lengths), job, self.best)
            entering, tops = normalised(messages[:-1].transpose(0, 2, 1))
            later = np.arange(first, first + len(pieces)) > 0
            self.incoming[pieces[later]] = entering[later]
            logs -= np.where(later[:, None] & (tops > -np.inf), tops, 0).ravel()
            self._record(pieces, messages[1:], logs)
            message = messages[-1]
        self.incoming[IDLE] = 0

    def log_likelihoods(self) -> Floats:
        """(sequences,) the log weight of all paths, from a settled forward pass."""
        if not self.plan.has_seams:
            return self.totals[:-1]
        terms = self.totals[:-1].copy()
        terms[self.givers] = self.gains[self.givers]
        return np.add.reduceat(terms, self.plan.bounds[:-1])
