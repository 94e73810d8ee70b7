"""Forward and backward passes over every subsequence at once, though each depends on the last.

Most models forget their start within some dozens of steps. So a short warm-up before each boundary
gives a guess at its message. The guess stands only if the subsequence before it then sends the same
message, which `Pass.repair` checks.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import call, methodcaller

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.threads import parallel_map
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.blocks import NO_PLANES, Block, on_block
from markovia.engine.cpu.plan import BLOCK_CELLS, IDLE, Layout, Plan
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.packing import store_boundary_messages
from markovia.engine.cpu.simd.semirings import LOWEST
from markovia.engine.trellis import Trellis


def normalised(messages: Floats, axis: int = -1) -> tuple[Floats, Floats]:
    """Log messages less their largest entries, and those entries."""
    largest = messages.max(axis=axis, keepdims=True)
    return messages - np.maximum(largest, LOWEST), largest.squeeze(axis)


def agree(first: Floats, second: Floats) -> Bools:
    """Where normalised log messages match: within 1e-11 plus 1e-13 of their size, or both -inf."""
    first, second = np.maximum(first, LOWEST), np.maximum(second, LOWEST)
    return np.abs(first - second) <= 1e-11 - 1e-13 * first


class Pass:
    """The message into and out of every subsequence of a plan, in one direction."""

    def __init__(
        self, trellis: Trellis, plan: Plan, backward: bool, max_plus: bool, track: bool = False
    ) -> None:
        """`track` keeps the messages even where no boundary needs them."""
        self.trellis, self.plan, self.backward, self.max_plus = trellis, plan, backward, max_plus
        self.accepts_bounds = False
        """Whether a guess stands if it is nowhere below the message that it should equal."""
        self._log_likelihoods = np.empty(plan.n_subsequences + 1)
        """By subsequence, given its incoming message."""
        self._initial = np.zeros(plan.states) if backward else trellis.log_start
        self._tracks = track or plan.has_boundaries or self._initial.ndim == 2
        if self._tracks:
            self.incoming = np.zeros((plan.n_subsequences + 1, plan.states))
            self.outgoing = np.empty_like(self.incoming)
            self.log_scales = np.empty_like(self._log_likelihoods)
            """By subsequence: the constant taken out of its outgoing message."""
            if not backward:
                self.incoming[plan.bounds[:-1]] = self._initial
            self.senders = plan.boundaries + backward
            self.receivers = plan.boundaries + (not backward)

    def messages_into(self, layout: Layout) -> Floats:
        """(groups, states, lanes), or one group if they are all alike."""
        if self._tracks:
            return self.incoming.take(layout.subsequences, axis=0).transpose(0, 2, 1).copy()
        return self._initial.repeat(layout.lanes).reshape(1, -1, layout.lanes)

    def sweep(self, block: Block, stored: Floats = NO_PLANES, with_emissions: bool = False) -> None:
        """Sweep a block from its present messages, and record what comes out."""
        incoming = self.messages_into(block.layout)
        outgoing = np.empty(incoming.shape) if self._tracks else NO_PLANES
        logs = block.sweep(self.backward, incoming, outgoing, stored, with_emissions)
        self._record(block.layout.subsequences, outgoing, logs)

    def guess(self, block: Block) -> None:
        """Sweep a block of warm-ups, and take what comes out as their subsequences' messages."""
        layout = block.layout
        guesses = np.zeros((layout.groups, block.states, layout.lanes))
        logs = block.sweep(self.backward, np.zeros_like(guesses[:1]), guesses)
        store_boundary_messages(layout.subsequences, guesses, logs, self.incoming, self.log_scales)
        self.incoming[IDLE] = 0

    def _record(self, subsequences: Ints, outgoing: Floats, logs: Floats) -> None:
        self._log_likelihoods[subsequences.ravel()] = logs[1]
        if self._tracks:
            store_boundary_messages(subsequences, outgoing, logs, self.outgoing, self.log_scales)

    def sweep_all(self, layouts: list[Layout]) -> None:
        parallel_map(
            partial(on_block, self.trellis, job=self.sweep, max_plus=self.max_plus), layouts
        )

    def sweep_and_repair(self) -> None:
        self.sweep_all(self.plan.layouts)
        self.repair()

    def repair(self) -> Ints:
        """Sweep again until every boundary agrees. Returns the subsequences that had to change."""
        changed = [np.empty(0, np.int64)]
        # Where guesses fail only here and there, or slowly improve, all of them are redone at
        # once. That is given up when it has cost a fair part of going through in order.
        budget = 3 * self.plan.n_subsequences + 4 * WIDTH
        while self.plan.has_boundaries:
            guessed, sent = self.incoming[self.receivers], self.outgoing[self.senders]
            expected = np.maximum(guessed, sent) if self.accepts_bounds else sent
            wrong = ~agree(guessed, expected).all(axis=1)
            stale = self.receivers[wrong]
            if not len(stale):
                break
            self.incoming[stale] = self.outgoing[self.senders[wrong]]
            budget -= max(len(stale), 2 * WIDTH)
            if budget < 0:
                changed.append(self.sweep_in_order(stale))
                break
            self.sweep_all(self.plan.arrange(stale))
            changed.append(stale)
        return np.concatenate(changed)

    def sweep_in_order(self, subsequences: Ints) -> Ints:
        """Sweep each sequence on from the earliest of these in it. Returns all that were swept."""
        plan, direction = self.plan, -1 if self.backward else 1
        subsequences = subsequences[::direction]
        sequences, earliest = np.unique(plan.sequence_of[subsequences], return_index=True)
        firsts = subsequences[earliest]
        begin, end = plan.bounds[sequences], plan.bounds[sequences + 1]
        counts = firsts + 1 - begin if self.backward else end - firsts
        order = np.argsort(-counts, kind="stable")
        lanes = WIDTH if plan.fits_lanes and counts.sum() > 4 * counts.max() else 1
        order = np.concatenate((order, np.full(-len(order) % lanes, IDLE))).reshape(-1, lanes)
        chains = []
        for group in order:
            ranks = np.arange(counts[group[0]])[:, None]
            chain = firsts[group] + direction * ranks
            chains.append(np.where((ranks < counts[group]) & (group != IDLE), chain, IDLE))
        parallel_map(self._sweep_chain, chains)
        return np.concatenate([chain[chain != IDLE] for chain in chains])

    def _sweep_chain(self, chain: Ints) -> None:
        """Sweep subsequences (ranks, lanes), where those of each lane follow one another."""
        plan, lanes = self.plan, chain.shape[1]
        cells = plan.states * lanes * plan.lengths[chain[0]].max()
        per_block, message = max(2 * BLOCK_CELLS // cells, 1), self.incoming[chain[0]].T
        for first in range(0, len(chain), per_block):
            subsequences = chain[first : first + per_block]
            messages = np.empty((len(subsequences) + 1, plan.states, lanes))
            messages[0] = message
            # The two views overlap, so each group starts from what the one before it wrote.
            job = methodcaller("sweep", self.backward, messages[:-1], messages[1:])
            layout = Layout(plan.offsets, plan.starts, plan.lengths, subsequences)
            logs = on_block(self.trellis, layout, job, self.max_plus)
            incoming, largest = normalised(messages[:-1].transpose(0, 2, 1))
            later = np.arange(first, first + len(subsequences)) > 0
            self.incoming[subsequences[later]] = incoming[later]
            logs -= np.where(later[:, None] & (largest > -np.inf), largest, 0).ravel()
            self._record(subsequences, messages[1:], logs)
            message = messages[-1]
        self.incoming[IDLE] = 0

    def log_likelihoods(self) -> Floats:
        """(sequences,) from a forward pass whose boundaries all agree."""
        if not self.plan.has_boundaries:
            return self._log_likelihoods[:-1]
        terms = self._log_likelihoods[:-1].copy()
        terms[self.senders] = self.log_scales[self.senders]
        return np.add.reduceat(terms, self.plan.bounds[:-1])


def _steps_to_forget(first_pass: Pass) -> int | None:
    """How long two different starts take to agree, at a few places. None if too long."""
    plan, states = first_pass.plan, first_pass.plan.states
    incoming = np.zeros((1, states, plan.lanes))
    incoming[0, :, 1::2] = -5 * np.arange(states)[:, None] / states

    def steps_that_agree(block: Block) -> Ints:
        stored = block.planes()
        block.sweep(first_pass.backward, incoming, stored=stored)
        # Only some dozen steps are compared, since logarithms take longer than the sweep.
        steps = np.arange(0, block.layout.steps, max(block.layout.steps // 16, 1))
        by_step = stored.reshape(*stored.shape[:2], -1, plan.lanes)
        sampled = by_step.take(-1 - steps if first_pass.backward else steps, axis=2)
        logs, _ = normalised(block.logs(sampled.reshape(*stored.shape[:2], -1))[:-1], axis=0)
        same = agree(logs[:, ::2], logs[:, 1::2]).all(axis=0).reshape(len(steps), -1)
        return steps[same.all(axis=1)]

    for limit in 96, 512, 4096:
        agreed = on_block(
            first_pass.trellis, plan.trial(limit), steps_that_agree, first_pass.max_plus
        )
        if len(agreed):
            return int(agreed[0])
        if plan.trial(limit).lengths.max() < limit:
            break
    return None


def initialise(passes: list[Pass]) -> bool:
    """Give every subsequence a message. Returns whether that took a full and exact sweep."""
    first_pass, plan = passes[0], passes[0].plan
    if not plan.has_boundaries:
        return False
    if first_pass.trellis.transitions.graph.is_left_to_right or not plan.can_guess:
        parallel_map(lambda one: one.sweep_in_order(np.arange(plan.n_subsequences)), passes)
        return True
    if (steps := _steps_to_forget(first_pass)) is None:
        parallel_map(Pass.sweep_and_repair, passes)
        return True
    # A wrong guess costs far more than a generous warm-up.
    steps = 2 * steps + 8 if first_pass.max_plus else 3 * steps // 2 + 8
    warm_up(passes, max(steps, int(plan.lengths[plan.boundaries[0]]) // 48))
    return False


def warm_up(passes: list[Pass], steps: int) -> None:
    """Guess the message at every boundary, from so many steps before it."""
    tasks = [
        partial(on_block, one.trellis, layout, one.guess, one.max_plus)
        for one in passes
        for layout in one.plan.warm_ups(steps, one.backward)
    ]
    parallel_map(call, tasks)


def sum_over_blocks(passes: list[Pass], job: Callable[[Block], Statistics]) -> Statistics:
    """Run a job, which sweeps `passes`, on every block. Returns the sum of its results, or None.

    A batch whose guesses prove wrong is done again, so the job must be safe to repeat.
    """
    trellis, plan, max_plus = passes[0].trellis, passes[0].plan, passes[0].max_plus

    def on_batch(layouts: list[Layout]) -> Statistics:
        total = None
        for layout in layouts:
            total = add(total, on_block(trellis, layout, job, max_plus))
        return total

    sums = parallel_map(on_batch, plan.batches)
    if plan.has_boundaries:
        is_stale = np.zeros(plan.n_subsequences + 1, bool)
        for one in passes:
            is_stale[one.repair()] = True
        stale = [
            at
            for at, batch in enumerate(plan.batches if is_stale.any() else ())
            if any(is_stale[layout.subsequences].any() for layout in batch)
        ]
        redone = parallel_map(on_batch, [plan.batches[at] for at in stale])
        for at, result in zip(stale, redone, strict=True):
            sums[at] = result
    return reduce(add, sums)
