"""The edges between slots, and their weights in the forms that the kernels take."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import Dense, Edges
from markovia.engine.cpu.simd.conversion import from_logs
from markovia.engine.cpu.simd.intrinsics import Form, form
from markovia.engine.cpu.simd.memory import padded
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.semirings import Extended, MaxPlus, Number, Scaled
from markovia.engine.cpu.simd.tiles import TILE

ByRow = Callable[[Ints], Floats]
"""Log weights (len(rows), n) for any rows in any order. It is called from several threads, and
gives up its result to be overwritten. A column-major result saves a copy."""

NO_SHIFTS = np.empty(0)


def to_planes(kind: type[Number], logs: Floats) -> Floats:
    """Log weights of any shape, none far above 0, as planes (parts, *shape)."""
    if kind is not Extended:
        return (np.exp(logs) if kind is Scaled else logs.copy())[None]
    flat = padded(logs.reshape(1, -1))
    planes = np.empty((len(kind.ZERO), *flat.shape))
    from_logs(form(kind, WIDTH), flat, planes, NO_SHIFTS)
    return np.ascontiguousarray(planes[:, 0, : logs.size]).reshape(-1, *logs.shape)


class TransitionGraph:
    """Which slots can follow which: edge `e` leads from `sources[e]` to `targets[e]`.

    No pair of slots has two edges. Keep a graph for as long as it holds, since it remembers
    how its edges sort. `memory` is the length of any chain of slots with just one way in.
    """

    def __init__(self, n_expanded: int, sources: Ints, targets: Ints, memory: int = 0) -> None:
        self.n_expanded, self.memory = n_expanded, memory
        self.sources = np.array(sources, dtype=np.int64)
        self.targets = np.array(targets, dtype=np.int64)
        self.n_edges = len(self.sources)
        self.is_full = 4 * self.n_edges >= n_expanded**2
        """Whether a matrix product beats a walk over the edges."""
        self._panels: dict[int, Ints] = {}

    @cached_property
    def is_left_to_right(self) -> bool:
        """Whether a slot, once left, is never seen again. Such paths never forget their start."""
        steps = self.targets - self.sources
        return self.n_expanded > 1 and bool((steps >= 0).all() or (steps <= 0).all())

    @cached_property
    def reversed(self) -> "TransitionGraph":
        return TransitionGraph(self.n_expanded, self.targets, self.sources)

    @cached_property
    def arrivals(self) -> tuple[Ints, Ints, Ints]:
        """The edges sorted by target, then source: each target's bounds, sources and indices."""
        order = np.lexsort((self.sources, self.targets))
        bounds = np.searchsorted(self.targets[order], np.arange(self.n_expanded + 1))
        return bounds, self.sources[order], order

    @cached_property
    def places_in_pairs(self) -> Ints:
        """Where each edge lies among the totals of `count_pairs`."""
        return self.sources * (self.n_expanded + TILE) + self.targets

    def panels(self, width: int) -> Ints:
        """The edge in each place of the panels of `Dense`, or `n_edges` where there is none."""
        if width not in self._panels:
            edges = np.full((-(-self.n_expanded // width), self.n_expanded, width), self.n_edges)
            edges[self.targets // width, self.sources, self.targets % width] = np.arange(
                self.n_edges
            )
            self._panels[width] = edges
        return self._panels[width]


class TransitionWeights:
    """A graph with log weights: (edges,) and at most 0, or those of the move into each row."""

    def __init__(self, graph: TransitionGraph, log_weights: Floats | ByRow) -> None:
        self.graph, self.log_weights = graph, log_weights
        self._planes: dict[type[Number], Floats] = {}
        self._listed: dict[type[Number], Floats] = {}
        self._operators: dict[tuple[Form[Any], bool], Dense | Edges] = {}

    def planes(self, kind: type[Number]) -> Floats:
        """Constant weights in an arithmetic."""
        if kind not in self._planes:
            assert not callable(self.log_weights)
            self._planes[kind] = to_planes(kind, self.log_weights)
        return self._planes[kind]

    def is_dense(self, form: Form[Any]) -> bool:
        return self.graph.is_full and form.parts == 1 and not callable(self.log_weights)

    def edges(self, planes: Floats, backward: bool = False) -> Edges:
        return Edges(*(self.graph.reversed if backward else self.graph).arrivals, planes)

    def operator(self, form: Form[Any], backward: bool) -> Dense | Edges:
        """The quickest operator for constant weights."""
        key = form, backward
        if (operator := self._operators.get(key)) is None:
            build = self._dense if self.is_dense(form) else self._sparse
            operator = self._operators[key] = build(form, backward)
        return operator

    def _sparse(self, form: Form[Any], backward: bool) -> Edges:
        return self.edges(self.planes(form.kind), backward)

    def _dense(self, form: Form[Any], backward: bool) -> Dense:
        graph = self.graph.reversed if backward else self.graph
        return Dense(self._spread(form.kind, graph.panels(TILE * WIDTH // form.lanes)))

    @cached_property
    def arrivals(self) -> Floats:
        """(targets, sources) the constant log weights."""
        return self._spread(MaxPlus, self.graph.reversed.panels(self.graph.n_expanded)[0])

    @cached_property
    def ways_in(self) -> tuple[Any, ...]:
        """`Edges` with the constant log weights, as a plain tuple, which a kernel takes sooner."""
        return tuple(self.edges(self.planes(MaxPlus)))

    def _spread(self, kind: type[Number], edges: Ints) -> Floats:
        if kind not in self._listed:
            self._listed[kind] = np.concatenate((self.planes(kind)[0], kind.ZERO))
        return self._listed[kind].take(edges)
