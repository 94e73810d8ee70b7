"""One iteration of EM for many models of one form, each given as a row of its parameters.

Where the transitions are a dense matrix and the states share no parameter, the models go through
one E step and one M step together, one to a lane (`inference/stack.py`). Any others, and models of
data that fills the lanes by itself, go one by one.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from markovia.core.domains import SIMPLEX
from markovia.core.parameters import (
    Frozen,
    Parametric,
    WorkingParameters,
    flattened,
    unflattened,
    within,
)
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.statistics import Statistics, add
from markovia.core.threads import parallel_map
from markovia.core.types import Bools, Floats, Ints
from markovia.emissions.base import Diagnosis, Emissions
from markovia.emissions.log_densities import has_fixed_states
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.gaps import uninformative_counts
from markovia.inference.sources import MemorySource, Source
from markovia.inference.stack import StackedData, StackedStatistics
from markovia.learning.em.checkpointing import cached
from markovia.learning.em.m_step import EMProblem
from markovia.transitions.base import count_matrix, proportions
from markovia.transitions.matrix import DenseMatrix
from markovia.transitions.start import Start

MAX_STATES = 24
"""With more, a single model's matrix products are faster."""
MAX_CELLS = 1 << 17
"""States times rows. With more, the messages of a full vector of models leave the cache."""
MIN_OCCUPANCY = 1e-3
"""A state that is expected to hold fewer observations than this is unused."""
OVERHEAD = 150_000
"""Nanoseconds, roughly, that Python spends on one iteration of one model, or of one stack."""


def can_stack(family: Parametric) -> bool:
    """Whether each state's parameters are its own, so that more rows make more models."""
    is_own = not (
        family.shared() or has_fixed_states(family) or (hasattr(family, "memory") and family.memory)
    )
    return is_own and all(map(can_stack, family.parts().values()))


def repeated(family: Emissions, count: int) -> Emissions:
    """The stack of so many copies of a family."""
    states = np.arange(count * family.n_states) % family.n_states
    return family if count == 1 else family.reordered(states)


class StateReport(NamedTuple):
    """What an E step shows of one model's states. Each array is (states,)."""

    diagnosis: Diagnosis
    occupancy: Floats

    @property
    def unused(self) -> Bools:
        return np.asarray(self.occupancy < MIN_OCCUPANCY * min(self.occupancy.sum(), 1))

    @property
    def collapsed(self) -> Bools:
        """Of the states that are in use."""
        collapsed = self.diagnosis.collapsed
        return collapsed & ~self.unused if np.count_nonzero(collapsed) else collapsed


class Iterates:
    """Some models after their E step. Each array has a row for each."""

    runs: Ints
    """Their numbers in the stack, ascending."""
    log_likelihoods: Floats
    objectives: Floats
    updated: Floats
    """Their parameters after the M step."""
    has_long_gaps = False

    def report(self, run: int) -> StateReport:
        raise NotImplementedError


class Stack:
    """Models of the form of `like`, each of which explains one of `n_sets` sets of sequences.

    The sets divide the data equally, unless they are those of stacks that were `joined`.
    """

    def __init__(self, source: Source, problem: EMProblem, like: HMM, n_sets: int = 1) -> None:
        self.source, self.problem, self.like, self.n_sets = source, problem, like, n_sets
        self._members: Sequence[Stack] = ()
        self._models: WeakValueDictionary[bytes, HMM] = WeakValueDictionary()
        self._forms: dict[int | bytes, _Form] = {}

    @classmethod
    def joined(cls, stacks: Sequence["Stack"]) -> "Stack":
        """Stacks of one `kind`, each with its own data and prior."""
        if len(stacks) == 1:
            return stacks[0]
        whole = cls(stacks[0].source, stacks[0].problem, stacks[0].like, len(stacks))
        whole._members = stacks
        return whole

    @cached_property
    def kind(self) -> Hashable:
        """Equal for stacks that can be joined, and gain by it."""
        encoded, family, prior = self._encoded, self.like.emissions, self.problem.prior
        if encoded is None or self._vector_time(encoded.offsets[-1]) > 2 * OVERHEAD:
            return self
        # The floors of variances follow all the data of a stack, so its sets must be of a scale.
        values = encoded.values_at(np.arange(encoded.offsets[-1])) if not encoded.coded else None
        ends = () if values is None else (np.fmin.reduce(values), np.fmax.reduce(values))
        sizes = ends and np.frexp((np.maximum(-ends[0], ends[1]), ends[1] - ends[0]))[1].tolist()
        if values is not None and family.diagnose(*_pooled_statistics(family, values)).notes:
            return self
        layout = len(encoded.offsets), encoded.known is None, encoded.data.weights is None
        priors = self.chain_prior.tobytes(), prior and prior.emissions.kind()
        scales = tuple((size + 8) // 16 for row in sizes for size in row)
        return *layout, *priors, scales, _form_of(family), (self.like.transitions > 0).tobytes()

    def member(self, index: int) -> "Stack":
        """The stack of one set."""
        if self._members or self.n_sets == 1:
            return self._members[index] if self._members else self
        data = self.source.covering_sample()
        first, stop = data.offsets[:: data.n_sequences // self.n_sets][index : index + 2]
        return Stack(MemorySource(data.slice(first, stop)), self.problem, self.like)

    @cached_property
    def coordinates(self) -> WorkingParameters:
        return self.problem.coordinates(self.like)

    def row_of(self, model: HMM) -> Floats:
        """Its parameters. While the model is in use, `model` need not build it again."""
        row = flattened(model)
        self._models[row.tobytes()] = model
        return row

    def model(self, row: Floats) -> HMM:
        if (model := self._models.get(key := row.tobytes())) is None:
            model = self.like.with_parameters(unflattened(self.like, row))
            self._models[key] = model = self.problem.constrained(model)
        return model

    @cached_property
    def _encoded(self) -> EncodedData | None:
        """None if the models cannot share an E step."""
        like, problem, source = self.like, self.problem, self.source
        is_plain = type(like.operator) is DenseMatrix and type(like.start_model) is Start
        if not is_plain or problem.stationary or problem.best_path or like.n_states > MAX_STATES:
            return None
        if type(source) is not MemorySource or problem.ties or not can_stack(like.emissions):
            return None
        encoded = source.encoded(like)
        is_long = encoded.offsets[-1] * like.n_states > MAX_CELLS * self.n_sets
        return None if encoded.long_gaps or is_long else encoded

    @cached_property
    def data(self) -> StackedData | None:
        """None if the models cannot share an E step."""
        encodings = [each._encoded for each in self._members or [self] if each._encoded]
        return StackedData.of(encodings, self.n_sets) if encodings else None

    def iterate(
        self, runs: Ints, sets: Ints, rows: Floats, may_fail: Bools, is_plain: bool, is_last: bool
    ) -> Iterator[Iterates]:
        """The E step and the M step at these parameters, in one or more parts.

        Args:
            may_fail: the rows that are guesses. If one is no valid model, its objective is -inf.
            is_plain: whether to keep the `uninformative_counts` of long gaps.
            is_last: whether the log-likelihood is all that is needed.
        """
        parts = self.parts(len(runs))
        try:
            with np.errstate(all="ignore"):
                together = _in_lanes(self, runs, sets, rows, parts) if parts else []
        except ValueError:  # One invalid model must not stop the others.
            together, parts = [], []
        yield from together
        for at in range(parts[-1].stop if parts else 0, len(runs)):
            run, row = runs[at : at + 1], rows[at : at + 1]
            try:
                with np.errstate(over="raise", invalid="raise") if may_fail[at] else nullcontext():
                    single: Iterates = Single(self.member(sets[at]), run, row[0], is_plain, is_last)
            except (ValueError, FloatingPointError):
                if not may_fail[at]:
                    raise
                single = Iterates()
                single.runs, single.updated = run, row
                single.objectives = single.log_likelihoods = np.array([-math.inf])
            yield single

    def parts(self, count: int) -> Sequence[slice]:
        """The models that go together. They depend on the sizes alone, not on the threads."""
        if self.data is None:
            return ()
        vector_time = self._vector_time(self.data.offsets[-1] / self.n_sets)
        if self.n_sets == 1 and count % WIDTH * (2 * OVERHEAD + vector_time / WIDTH) < vector_time:
            count -= count % WIDTH
        n_vectors = max(-(-count // WIDTH), 1)
        n_parts = min(max(int(n_vectors * vector_time / (4 * OVERHEAD)), 1), n_vectors)
        size = WIDTH * -(-n_vectors // n_parts)
        by_set = type(self.like.emissions).log_likelihoods_by_set
        if len(self.data.tables) > 1 and (
            by_set is Emissions.log_likelihoods_by_set or not self.data.no_missing
        ):
            size = min(size, 2 * WIDTH)
        return [slice(first, min(first + size, count)) for first in range(0, count, size)]

    def _vector_time(self, rows: float) -> float:
        """Nanoseconds, roughly, for the E step of a full vector of models."""
        return rows * (20 + 10 * self.like.n_states + self.like.n_states**2)

    def form(self, sets: Ints) -> "_Form":
        """What does not change from one iteration to the next, for models of these sets."""
        if (key := sets.tobytes() if self._members else len(sets)) not in self._forms:
            masks = within("emissions", self.problem.frozen)
            frozen = {name: np.concatenate([mask] * len(sets)) for name, mask in masks.items()}
            own = [each.problem.prior for each in self._members] or [
                self.problem.prior
            ] * self.n_sets
            priors = [prior.emissions if (prior := own[at]) else FLAT for at in sets.tolist()]
            self._forms[key] = _Form(frozen, priors[0].joined(priors))
        return self._forms[key]

    @cached_property
    def spans(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Where each of the family's parameters lies in a row, and its shape in a stack."""
        spans, first = {}, self.like.n_states * (self.like.n_states + 1)
        for name, values in self.like.emissions.parameters().items():
            spans[name] = slice(first, first := first + values.size), (-1, *values.shape[1:])
        return spans

    def components(self, rows: Floats) -> tuple[Emissions, Floats]:
        """The family and the chains of these models."""
        states, spans = self.like.n_states, self.spans.items()
        arrays = {name: rows[:, at].copy().reshape(shape) for name, (at, shape) in spans}
        chains = rows[:, : states * (states + 1)].reshape(-1, states + 1, states)
        family, constraint = self.like.emissions.restacked(arrays), self.problem.constraint
        return constraint(family, None) if constraint else family, chains

    @cached_property
    def chain_prior(self) -> Floats:
        """(1 + states, states) the pseudo-counts."""
        like, prior = self.like, self.problem.prior
        counts = np.zeros((like.n_states + 1, like.n_states))
        if prior and (start := prior.start.statistics(like)):
            counts[0] = start[0]
        if prior and (by_edge := prior.transitions.statistics(like.operator)) is not None:
            counts[1:] = count_matrix(like.transitions, by_edge)
        return counts

    @cached_property
    def frozen_chain(self) -> Bools | None:
        """(1 + states, states)"""
        frozen, states = self.problem.frozen, self.like.n_states
        mask = np.zeros((states + 1, states), bool)
        mask[0], mask[1:] = frozen.get("start", 0), frozen.get("transitions.probabilities", 0)
        return mask if mask.any() else None


class _Form(NamedTuple):
    frozen: Frozen
    prior: PseudoCountPrior


class Single(Iterates):
    """One model, through the E step and M step that suit every model."""

    def __init__(
        self, stack: Stack, runs: Ints, row: Floats, is_plain: bool, is_last: bool
    ) -> None:
        problem, source = stack.problem, stack.source
        self.runs, self.problem, self.model = runs, problem, (model := stack.model(row))
        self.statistics, self.updated = None, row[None]
        kind = f"{problem.best_path=} {model.operator.n_expanded}"
        if is_last and not problem.best_path:
            score = cached(source, row, f"score {kind}", partial(source.score, model))
        else:
            e_step = partial(source.e_step, model, problem.best_path)
            self.statistics = statistics = cached(source, row, kind, e_step)
            score, self.has_long_gaps = statistics[0], statistics.in_long_gaps is not None
            if self.has_long_gaps and not is_plain:
                excess = uninformative_counts(model, statistics.in_long_gaps)
                statistics = statistics._replace(transitions=(statistics[2] - excess).clip(min=0))
            if score > -math.inf and not is_last:
                self.next_model = problem.m_step(model, statistics)
                self.updated = stack.row_of(self.next_model)[None]
        self.log_likelihoods = np.array([score])
        self.objectives = np.array([problem.objective(model, score)])

    @cached_property
    def _report(self) -> StateReport:
        model, statistics = self.model, self.statistics
        assert statistics is not None
        diagnosis = self.problem.diagnosis(model.emissions, statistics.emissions)
        occupancy = statistics.emissions and statistics.emissions[1]
        return StateReport(diagnosis, occupancy)

    def report(self, run: int) -> StateReport:
        return self._report


class _Together(Iterates):
    """The M step and the objectives of models that have shared an E step."""

    def __init__(
        self, stack: Stack, runs: Ints, sets: Ints, family: Emissions, chains: Floats,
        log_chains: Floats, statistics: StackedStatistics,
    ) -> None:  # fmt: skip
        self.runs, self.problem, self.family = runs, stack.problem, family
        self._has_one_set = stack.n_sets == 1
        self.log_likelihoods, counts, self.statistics = statistics
        self.objectives, count = self.log_likelihoods, len(runs)
        frozen, self.prior = stack.form(sets)
        if self.problem.prior:
            logs = np.maximum(log_chains, -1e300).reshape(count, -1)
            self.objectives = self.objectives + logs @ stack.chain_prior.ravel()
            counts = counts + stack.chain_prior
        if self.prior is not FLAT:
            self.objectives += self.prior.by_state(family).reshape(count, -1).sum(axis=1)
        new_chains = proportions(counts, chains)
        if stack.frozen_chain is not None:
            new_chains = SIMPLEX.with_frozen(new_chains, chains, stack.frozen_chain)
        with_prior = add(self.statistics, self.prior.statistics(family))
        new_family = self.problem.family_m_step(family, with_prior, self.statistics, frozen)
        arrays = new_family.parameters().values()
        self.updated = np.concatenate([a.reshape(count, -1) for a in (new_chains, *arrays)], axis=1)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        with np.errstate(all="ignore"):
            try:
                return self.problem.diagnosis(self.family, self.statistics, self.prior)
            except ValueError:
                return Diagnosis(np.zeros(self.family.n_states, bool))

    def report(self, run: int) -> StateReport:
        states, at = self.family.n_states // len(self.runs), self.runs.searchsorted(run)
        own, (collapsed, notes) = np.s_[at * states : (at + 1) * states], self._diagnosis
        diagnosis = Diagnosis(collapsed[own], notes * self._has_one_set)
        return StateReport(diagnosis, self.statistics[1][own])


def _in_lanes(
    stack: Stack, runs: Ints, sets: Ints, rows: Floats, parts: Sequence[slice]
) -> list[Iterates]:
    """The parts' E steps run side by side."""
    data, components = stack.data, [stack.components(rows[at]) for at in parts]
    assert data is not None
    models = [
        (runs[at], sets[at], family, chains, np.log(chains))
        for at, (family, chains) in zip(parts, components, strict=True)
    ]

    def e_step(model: tuple[Ints, Ints, Emissions, Floats, Floats]) -> StackedStatistics:
        with np.errstate(all="ignore"):
            return data.e_step(model[2], model[4], model[1])

    results = cached(stack.source, rows, "stack", partial(parallel_map, e_step, models))
    return [_Together(stack, *model, result) for model, result in zip(models, results, strict=True)]


def _form_of(family: Parametric) -> tuple[Any, ...]:
    """What two families must have in common to be rows of one."""
    options = tuple(value for value in family.arguments().values() if isinstance(value, int | str))
    shapes = tuple(values.shape for values in family._own_parameters().values())
    return type(family), options, shapes, *map(_form_of, family.parts().values())


def _pooled_statistics(family: Emissions, values: Floats) -> Statistics:
    return family.sufficient_statistics(values, np.ones((family.n_states, len(values))).T)
