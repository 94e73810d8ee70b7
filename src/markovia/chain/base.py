"""The methods that chains in discrete and in continuous time share."""

from collections.abc import Callable
from functools import cached_property, wraps
from numbers import Real
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from markovia.chain import matrices
from markovia.chain.analysis import lumping, passage
from markovia.chain.analysis.chain_graph import ChainGraph
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, dense, require_dense_size, scale_rows
from markovia.chain.states import States, start_vector, state_mask
from markovia.core.display import Displayed, Table
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.types import Bools, Floats, Ints

MIN_FLOW = 1e-290
"""Below this, underflow may have changed a flow, π[i] P[i, j]."""
_DISCOUNT_HINT = "discount_rate=0.06 for a rate of 6%, or discount_factor=0.94 to multiply by 0.94"
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Absorption(NamedTuple):
    """Which closed class a chain ends in, and when.

    >>> import markovia as mk
    >>> end = mk.MarkovChain([[1, 0, 0], [0.125, 0.5, 0.375], [0, 0, 1]]).absorption()
    >>> end.classes, end.probabilities[1], end.times
    ([(0,), (2,)], array([0.25, 0.75]), array([0., 2., 0.]))
    """

    classes: list[States]
    """The closed classes. An absorbing state is a class of one."""
    probabilities: Floats
    """(states, classes) the probability of ending in each class, from each state."""
    times: Floats
    """(states,) the mean time until some closed class is entered."""


class BaseChain(Displayed):
    """Time is in steps, or in the unit of the rates. A result per state follows `states`."""

    states: Labels
    start: Floats
    _weights: Matrix
    """The transition probabilities, or the rates without their diagonal."""
    _exit_rates: Any = 1.0
    """The rate at which a visit to each state ends. In discrete time every step is a visit."""

    @property
    def _timing(self) -> str:
        """The step or the unit of time, as the end of a heading."""
        raise NotImplementedError

    def _from_weights(self, weights: Matrix, states: Labels, start: Floats) -> Self:
        """Another chain of this kind."""
        raise NotImplementedError

    def _note_dead_ends(self) -> None:
        """Say so, if the long run rests on a rule for states that the data never left."""

    @cached_property
    def _graph(self) -> ChainGraph:
        return ChainGraph(self._weights)

    @cached_property
    def _stationary(self) -> Floats:
        """Each state's stationary probability within its own closed class."""
        ranks = self._weights.page_rank() if isinstance(self._weights, DampedMatrix) else None
        return self._graph.stationary()[: self.n_states] if ranks is None else ranks

    @property
    def _explicit_weights(self) -> Matrix:
        weights = self._weights
        return dense(weights, "a damped chain") if isinstance(weights, DampedMatrix) else weights

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.states)

    @property
    def communicating_classes(self) -> list[States]:
        """The largest sets of states that all lead to each other, by their first state."""
        return self._grouped(self._graph.classes.of_state, len(self._graph.classes.closed))

    @property
    def recurrent_classes(self) -> list[States]:
        """The communicating classes that are closed: once entered, they are never left."""
        return self._grouped(self._graph.closed_class, self._graph.n_closed)

    @property
    def recurrent_states(self) -> States:
        """The states that the chain is certain to return to."""
        return self._names(self._graph.recurrent)

    @property
    def transient_states(self) -> States:
        """The states that the chain eventually leaves for ever."""
        return self._names(~self._graph.recurrent)

    @property
    def absorbing_states(self) -> States:
        """The states that are never left."""
        return tuple(members[0] for members in self.recurrent_classes if len(members) == 1)

    @property
    def is_irreducible(self) -> bool:
        """Whether every state leads to every other."""
        return len(self._graph.classes.closed) == 1

    def reachable(self, origins: Any) -> States:
        """The states that one or more `origins` lead to, in zero or more steps."""
        return self._names(self._graph.reachable_from(self._mask(origins, "origins")))

    def stationary(self) -> Floats:
        """(states,) the stationary distribution, π = π P; an error unless it is unique."""
        if not isinstance(self._weights, DampedMatrix) and self._graph.n_closed > 1:
            classes = self.recurrent_classes
            named = ", ".join("{" + listing(members, 4) + "}" for members in classes[:6])
            raise ValueError(
                f"the stationary distribution is not unique: there are {len(classes):,} closed "
                f"classes, {named}{', ...' * (len(classes) > 6)}; stationary_distributions() "
                "gives one for each, and long_run(start) their mixture from a start"
            )
        self._note_dead_ends()
        return self._stationary.copy()

    def stationary_distributions(self) -> Floats:
        """(closed classes, states) a stationary distribution for each of `recurrent_classes`."""
        count = self._graph.n_closed
        require_dense_size(count, self.n_states, "a distribution for every closed class")
        is_member = self._graph.closed_class[: self.n_states] == np.arange(count)[:, None]
        return np.asarray(is_member * self._stationary)

    def class_shares(self) -> Floats:
        """(states,) each one's stationary probability within its closed class; 0 if transient."""
        self._note_dead_ends()
        return self._stationary.copy()

    def long_run(self, start: Any = None) -> Floats:
        """(states,) the expected long-run proportion of time in each state. It always exists."""
        self._note_dead_ends()
        return self._graph.time_average(self._stationary, self._initial(start))[: self.n_states]

    def hitting_probabilities(self, targets: Any, avoiding: Any = ()) -> Floats:
        """(states,) the probability of ever being in `targets`, before any state in `avoiding`."""
        hit, avoided = self._mask(targets, "targets"), self._mask(avoiding)
        if np.count_nonzero(both := hit & avoided):
            raise ValueError(f"{listing(self._names(both))} cannot be both reached and avoided")
        return self._graph.hitting_probabilities(hit, avoided)[: self.n_states]

    def hitting_times(self, targets: Any) -> Floats:
        """(states,) the mean time to reach `targets`: 0 in them, infinite if they may be missed."""
        hit = self._mask(targets, "targets")
        return self._graph.total_reward(self._graph.clock, hit)[: self.n_states]

    def return_times(self) -> Floats:
        """(states,) the mean recurrence time, by Kac's formula; infinite if it may never recur."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(1 / (self._stationary * self._exit_rates))

    def committor(self, source: Any, target: Any, backward: bool = False) -> Floats:
        """(states,) the probability of reaching `target` before `source`.

        With `backward`, that of having been in `source` more recently than in `target`.
        """
        if not backward:
            return self.hitting_probabilities(target, avoiding=source)
        sources = state_mask(source, self.states, "source")
        targets = state_mask(target, self.states, "target")
        if (both := sources & targets).any():
            raise ValueError(f"{listing(self._names(both))} cannot be both source and target")
        return ChainGraph(self._reversed_weights()).hitting_probabilities(sources, targets)

    def absorption(self) -> Absorption:
        """Which closed class the chain ends in from each state, and how long that takes."""
        graph, count, recurrent = self._graph, self._graph.n_closed, self._graph.recurrent
        require_dense_size(graph.size, count, "absorption")
        entries = dense(matrices.group_sums(graph.weights, graph.closed_class, count), "absorption")
        solution = graph.total_until_exit(~recurrent, np.column_stack((entries, graph.clock)))
        solution[recurrent, graph.closed_class[recurrent]] = 1
        ends, times = solution[: self.n_states, :-1], solution[: self.n_states, -1]
        return Absorption(self.recurrent_classes, ends / ends.sum(axis=1, keepdims=True), times)

    def passage_times(self) -> Floats:
        """(states, states) the mean first passage time from row to column; 0 on the diagonal."""
        return passage.mean_times(self._graph)[: self.n_states, : self.n_states]

    def fundamental_matrix(self) -> Floats:
        """The expected time in the column's state from the row's, over `transient_states`."""
        graph = self._graph
        transient = (~graph.recurrent).nonzero()[0]
        require_dense_size(graph.size, len(transient), "the fundamental matrix")
        indicators = np.equal.outer(np.arange(graph.size), transient).astype(np.float64)
        return graph.total_until_exit(~graph.recurrent, indicators)[transient]

    def kemeny_constant(self) -> float:
        """The mean time to reach a state drawn from the stationary distribution, from any start.

        Being there already counts as 0. Authors who count a return instead get 1 step more.
        """
        if not self.is_irreducible:
            raise ValueError("Kemeny's constant needs a chain whose states all lead to each other")
        if not np.isfinite(times := self.passage_times()).all():
            raise ValueError("some passage times are beyond the range of floating point")
        return float(self._stationary @ times @ self._stationary)

    @property
    def is_reversible(self) -> bool:
        """Whether detailed balance holds: π[i] P[i, j] = π[j] P[j, i] for every pair of states."""
        flows = scale_rows(self._explicit_weights, self._stationary)
        return bool((flows * (1 - lumping.TOLERANCE) - flows.T).max() <= MIN_FLOW)

    def reversed(self) -> Self:
        """The time reversal of the stationary chain. It starts from `long_run()`."""
        return self._from_weights(self._reversed_weights(), self.states, self.long_run())

    def _reversed_weights(self) -> Matrix:
        if transient := self.transient_states:
            raise ValueError(f"a chain with transient states ({listing(transient)}) has no reverse")
        if self._stationary.min() > MIN_FLOW:
            flows = scale_rows(self._explicit_weights, self._stationary)
            return matrices.divide_rows(matrices.transposed(flows), self._stationary)
        raise ValueError("some states are too improbable, below 1e-290, to reverse the chain")

    def lump(self, groups: Any, approximate: bool = False) -> Self:
        """The chain of groups of states, given as {name: states} or as lists of states.

        States left out stay as they are. A group's members must have equal transitions to each
        other group, or the result is not Markov; `approximate` averages them by `long_run()`.

        >>> import markovia as mk
        >>> oz = mk.MarkovChain.from_counts([[2, 1, 1], [2, 0, 2], [1, 1, 2]], "RNS")
        >>> oz.lump({"wet": ["R", "S"]}).transitions.tolist()
        [[0.75, 0.25], [1.0, 0.0]]
        """
        names, group_of = lumping.partition(groups, self.states)
        matrix = self._explicit_weights
        mixture = self.long_run() if approximate else np.ones(self.n_states)
        lumped = lumping.lump(matrix, group_of, mixture)
        state = None if approximate else lumping.unlumpable_state(matrix, group_of, lumped)
        if state is not None:
            raise ValueError(
                f"the transitions of {self.states[state]!r} differ from the rest of the group "
                f"{names[group_of[state]]!r}, so the groups do not form a Markov chain; "
                "approximate=True averages them"
            )
        start = np.bincount(group_of, self.start).astype(np.float64)
        return self._from_weights(lumped, names, start)

    def _tables(self, kind: str, title: str, matrix: Matrix) -> list[str | Table]:
        heading = f"{kind} with {self.n_states:,} state{'s' * (self.n_states > 1)}{self._timing}"
        tables = [Table(title, self.states, self.states, matrix, "from")]
        if (self.start != self.start[0]).any():
            tables.append(Table("", ["start"], self.states, self.start[None]))
        return [heading, *tables]

    def _grouped(self, group_of: Ints, count: int) -> list[States]:
        groups: list[list[Any]] = [[] for _ in range(count + 1)]  # The last is for group -1.
        for state, group in zip(self.states, group_of.tolist(), strict=False):
            groups[group].append(state)
        return list(map(tuple, groups[:count]))

    def _names(self, mask: Bools) -> States:
        return tuple(self.states[at] for at in mask[: self.n_states].nonzero()[0].tolist())

    def _mask(self, states: Any, name: str = "") -> Bools:
        """One state or several, as a mask over the states of the graph."""
        mask = state_mask(states, self.states, name)
        return np.append(mask, False) if isinstance(self._weights, DampedMatrix) else mask

    def _initial(self, start: Any) -> Floats:
        return self.start if start is None else start_vector(start, self.states)


def requires_named_discount(method: _Method) -> _Method:
    """Make `discount=`, or a positional discount, an error that gives the two valid names."""

    @wraps(method)
    def checked(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_positional = len(arguments) >= method.__code__.co_argcount or any(
            _is_number(value) and 0 < value < 1 and value not in self.states
            for value in arguments[1:]
        )
        if is_positional or "discount" in keywords:
            raise ValueError(f"a discount may be a rate or a factor, so name it: {_DISCOUNT_HINT}")
        return method(self, *arguments, **keywords)

    return cast(_Method, checked)


def as_rate(rate: Any, factor: Any, rate_of: Callable[[float], float]) -> float:
    """The discount rate, given itself or as a factor that `rate_of` converts; 0 with neither."""
    if rate is not None and factor is not None:
        raise ValueError("pass either discount_rate or discount_factor, not both")
    hint = f"pass {_DISCOUNT_HINT}"
    if factor is not None and not (_is_number(factor) and 0 < factor <= 1):
        raise ValueError(f"discount_factor must be above 0 and at most 1, not {factor!r}; {hint}")
    if rate is not None and not (_is_number(rate) and 0 <= rate < np.inf):
        raise ValueError(f"discount_rate must be finite and at least 0, not {rate!r}; {hint}")
    return float(rate or 0) if factor is None else rate_of(float(factor))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
