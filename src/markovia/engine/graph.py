"""The transitions as a graph on the expanded states, and their weights as the kernels take them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import Dense, Edges
from markovia.engine.cpu.simd.intrinsics import VectorType, vector_type
from markovia.engine.cpu.simd.memory import padded
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.packing import from_logs
from markovia.engine.cpu.simd.semirings import Extended, MaxPlus, Number, Scaled
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.powers import MAX_STATES, log_powers, single_transitions

ByRow = Callable[[Ints], Floats]
"""Log weights (len(rows), n) for any rows in any order. It is called from several threads, and
its result may be overwritten. A column-major result saves a copy."""

NO_SHIFTS = np.empty(0)
INVALID_WEIGHT = "a log density or log weight is NaN or plus infinity"


def to_planes(semiring: type[Number], logs: Floats) -> Floats:
    """Log weights of any shape, none far above 0, as a semiring's planes (parts, *shape)."""
    if semiring is not Extended:
        return (np.exp(logs) if semiring is Scaled else logs.copy())[None]
    flat = padded(logs.reshape(1, -1))
    planes = np.empty((len(semiring.ZERO), *flat.shape))
    from_logs(vector_type(semiring, WIDTH), flat, planes, NO_SHIFTS)
    return np.ascontiguousarray(planes[:, 0, : logs.size]).reshape(-1, *logs.shape)


class TransitionGraph:
    """The possible transitions: edge `e` leads from expanded state `sources[e]` to `targets[e]`.

    No pair has two edges. Reuse a graph where you can, since it caches how its edges sort.
    `max_duration` is the length of the longest chain of states that each have one incoming edge.
    """

    def __init__(
        self, n_expanded: int, sources: Ints, targets: Ints, max_duration: int = 0
    ) -> None:
        self.n_expanded, self.max_duration = n_expanded, max_duration
        self.edges = np.array((sources, targets), dtype=np.int64)
        self.sources, self.targets = self.edges[0, :], self.edges[1, :]
        self.n_edges = len(self.sources)
        self.prefers_dense = 4 * self.n_edges >= n_expanded**2
        """Whether a matrix product is faster than a loop over the edges."""
        self.has_transient_states = False
        """Set where a message is known to hold zeros, as it does after an absorbing state."""
        self._panels: dict[int, Ints] = {}

    @cached_property
    def is_left_to_right(self) -> bool:
        """Whether no state is entered again once left. Such a chain never forgets its start."""
        jumps = self.targets - self.sources
        return self.n_expanded > 1 and bool((jumps >= 0).all() or (jumps <= 0).all())

    @cached_property
    def reversed(self) -> "TransitionGraph":
        return TransitionGraph(self.n_expanded, self.targets, self.sources)

    @cached_property
    def incoming(self) -> tuple[Ints, Ints, Ints]:
        """The edges sorted by target, then source: each target's bounds, sources and indices."""
        order = np.lexsort((self.sources, self.targets))
        bounds = np.searchsorted(self.targets[order], np.arange(self.n_expanded + 1))
        return bounds, self.sources[order], order

    @cached_property
    def by_degree(self) -> tuple[Ints, Ints, Ints, Ints]:
        """`incoming` in another order of the targets, and that order.

        Nearby targets with as many edges are put together, so that the processor predicts where
        each sum ends.
        """
        bounds, sources, order = self.incoming
        degrees = np.diff(bounds)
        targets = np.lexsort((degrees, np.arange(self.n_expanded) // 1024))
        ends = degrees[targets].cumsum()
        moved = np.arange(self.n_edges) + (bounds[targets + 1] - ends).repeat(degrees[targets])
        return np.append(0, ends), sources[moved], order[moved], targets

    @cached_property
    def pair_indices(self) -> Ints:
        """Where each edge lies in the flattened result of `count_pairs`."""
        return self.sources * (self.n_expanded + TILE) + self.targets

    def panels(self, width: int) -> Ints:
        """The edge at each entry of the panels of `Dense`, or `n_edges` where there is none."""
        if width not in self._panels:
            edges = np.full((-(-self.n_expanded // width), self.n_expanded, width), self.n_edges)
            panel, column = np.divmod(self.targets, width)
            edges[panel, self.sources, column] = np.arange(self.n_edges)
            self._panels[width] = edges
        return self._panels[width]


class TransitionWeights:
    """A graph with log weights: (edges,) and at most 0, or a function of the row entered."""

    def __init__(self, graph: TransitionGraph, log_weights: Floats | ByRow) -> None:
        self.graph, self.log_weights = graph, log_weights
        self._planes: dict[type[Number], Floats] = {}
        self._operators: dict[tuple[VectorType, bool], Dense | Edges] = {}
        self._powers: dict[tuple[int, bool], Floats] = {}
        self._power_planes: dict[tuple[int, type[Number], bool], Floats] = {}

    def planes(self, semiring: type[Number]) -> Floats:
        """(parts, edges) the constant weights."""
        if semiring not in self._planes:
            assert not callable(self.log_weights)
            self._planes[semiring] = to_planes(semiring, self.log_weights)
        return self._planes[semiring]

    def is_dense(self, dtype: VectorType) -> bool:
        return self.graph.prefers_dense and dtype.parts == 1 and not callable(self.log_weights)

    def edges(self, planes: Floats, backward: bool = False) -> Edges:
        bounds, sources, order, targets = (
            self.graph.reversed if backward else self.graph
        ).by_degree
        return Edges(bounds, sources, order, planes, targets)

    def packed(self, dtype: VectorType, backward: bool) -> Dense | Edges:
        """The constant weights, in the `dtype` that multiplies a message fastest."""
        if (packed := self._operators.get((dtype, backward))) is None:
            if self.is_dense(dtype):
                graph = self.graph.reversed if backward else self.graph
                packed = Dense(
                    self._take(dtype.semiring, graph.panels(TILE * WIDTH // dtype.lanes))
                )
            else:
                # In the order in which they are read, since many weights do not fit in the cache.
                packed = self.edges(self.planes(dtype.semiring), backward)
                weights = packed.weights.take(packed.indices, axis=1)
                packed = packed._replace(indices=np.arange(self.graph.n_edges), weights=weights)
            self._operators[dtype, backward] = packed
        return packed

    @cached_property
    def log_matrix_by_target(self) -> Floats:
        """(targets, sources) the constant log weights."""
        return self._take(MaxPlus, self.graph.reversed.panels(self.graph.n_expanded)[0])

    def log_powers(self, n_levels: int, max_plus: bool = False) -> Floats:
        """(levels, sources, targets) the constant matrix to the powers 1, 2, 4 and so on."""
        if (count := self.graph.n_expanded) > MAX_STATES:
            raise ValueError(
                f"a gap this long takes powers of the transitions, for up to {MAX_STATES:,} "
                f"expanded states, and there are {count:,}; end the sequence at the gap"
            )
        if (key := (n_levels, max_plus)) not in self._powers:
            self._powers[key] = log_powers(self.log_matrix_by_target.T, *key)
        return self._powers[key]

    def power_planes(self, n_levels: int, semiring: type[Number], backward: bool) -> Floats:
        """(parts, levels * states * states) those powers, by the state that a message goes to."""
        if (key := (n_levels, semiring, backward)) not in self._power_planes:
            logs = self.log_powers(n_levels, semiring is MaxPlus)
            by_receiver = logs if backward else logs.swapaxes(1, 2)
            self._power_planes[key] = to_planes(semiring, by_receiver.ravel())
        return self._power_planes[key]

    def counts_between(self, pairs: Floats) -> Floats:
        """(edges,) the expected transitions in long gaps, from their `powers.count_pairs`."""
        counts = single_transitions(self.log_powers(len(pairs)), pairs)
        return counts[self.graph.sources, self.graph.targets]

    def _take(self, semiring: type[Number], edges: Ints) -> Floats:
        """The weights of these edges, where `n_edges` stands for a weight of zero."""
        return np.concatenate((self.planes(semiring)[0], semiring.ZERO)).take(edges)
