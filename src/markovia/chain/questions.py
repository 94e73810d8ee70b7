"""The questions that have the same answer in discrete and in continuous time."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.chain.analysis import hitting, long_run, passage, transformations
from markovia.chain.analysis.network import Network
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix, dense, require_room
from markovia.chain.structure import States, Structure
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.types import Floats


class Absorption(NamedTuple):
    """Where a chain ends up, and when."""

    classes: list[States]
    """The closed classes. An absorbing state is a class of one."""
    probabilities: Floats
    """(states, classes) the probability of ending in each class, from each state."""
    times: Floats
    """(states,) the mean time until some closed class is entered."""


class Questions(Structure):
    """Time is in steps, or in the unit of the rates. A result per state follows `states`."""

    def _like(self, matrix: Matrix, states: Labels, start: Floats) -> Self:
        """Another chain of this kind."""
        raise NotImplementedError

    @cached_property
    def _shares(self) -> Floats:
        """Each state's stationary probability within its own closed class."""
        if (
            isinstance(self._matrix, DampedMatrix)
            and (ranks := self._matrix.page_rank()) is not None
        ):
            return ranks
        return long_run.class_shares(self._network)[: self.n_states]

    @property
    def _explicit(self) -> Matrix:
        matrix = self._matrix
        return dense(matrix, "a damped chain") if isinstance(matrix, DampedMatrix) else matrix

    def stationary(self) -> Floats:
        """(states,) the distribution that a step leaves unchanged; an error unless unique."""
        if not isinstance(self._matrix, DampedMatrix) and self._network.n_closed > 1:
            classes = self.recurrent_classes
            named = ", ".join("{" + listing(members, 4) + "}" for members in classes[:6])
            raise ValueError(
                f"the stationary distribution is not unique: there are {len(classes):,} closed "
                f"classes, {named}{', ...' * (len(classes) > 6)}; stationary_distributions() "
                "gives one for each, and long_run(start) their mixture from a start"
            )
        return self._shares.copy()

    def stationary_distributions(self) -> Floats:
        """(closed classes, states) a stationary distribution for each of `recurrent_classes`."""
        count = self._network.n_closed
        require_room(count, self.n_states, "a distribution for every closed class")
        own = self._network.destination[: self.n_states] == np.arange(count)[:, None]
        return np.asarray(own * self._shares)

    def class_shares(self) -> Floats:
        """(states,) each one's stationary probability within its closed class; 0 if transient."""
        return self._shares.copy()

    def long_run(self, start: Any = None) -> Floats:
        """(states,) the expected share of all time spent in each state. It always exists."""
        network = self._network
        shares, first = network.padded(self._shares), network.padded(self._from(start))
        return long_run.time_average(network, shares, first)[: self.n_states]

    def hitting_probabilities(self, targets: Any, avoiding: Any = ()) -> Floats:
        """(states,) the probability of ever being in `targets`, before any state in `avoiding`."""
        hit, avoided = self._marked(targets, "targets"), self._marked(avoiding)
        if np.count_nonzero(both := hit & avoided):
            raise ValueError(f"{listing(self._named(both))} cannot be both reached and avoided")
        return hitting.probabilities(self._network, hit, avoided)[: self.n_states]

    def hitting_times(self, targets: Any) -> Floats:
        """(states,) the mean time to reach `targets`: 0 in them, infinite if they may be missed."""
        hit = self._marked(targets, "targets")
        return hitting.totals(self._network, self._network.clock, hit)[: self.n_states]

    def committor(self, source: Any, target: Any, backward: bool = False) -> Floats:
        """(states,) the probability of reaching `target` before `source`.

        With `backward`, that of having come from `source` more lately than from `target`.
        """
        if not backward:
            return self.hitting_probabilities(target, avoiding=source)
        left, right = self._marked(source, "source"), self._marked(target, "target")
        if (both := left & right).any():
            raise ValueError(f"{listing(self._named(both))} cannot be both source and target")
        size = self.n_states
        return hitting.probabilities(Network(self._backwards()), left[:size], right[:size])

    def absorption(self) -> Absorption:
        """Which closed class the chain ends in from each state, and how long that takes."""
        values = hitting.absorption(self._network)[: self.n_states]
        return Absorption(self.recurrent_classes, values[:, :-1], values[:, -1])

    def passage_times(self) -> Floats:
        """(states, states) the mean time from the row's state to the column's; 0 to itself."""
        return passage.mean_times(self._network)[: self.n_states, : self.n_states]

    def fundamental_matrix(self) -> Floats:
        """The expected time in the column's state from the row's, over `transient_states`."""
        network = self._network
        states = (~network.recurrent).nonzero()[0]
        require_room(network.size, len(states), "the fundamental matrix")
        units = np.equal.outer(np.arange(network.size), states).astype(np.float64)
        return network.gathered(~network.recurrent, units)[states]

    def kemeny_constant(self) -> float:
        """The mean time to reach a state drawn from the stationary distribution, from any start.

        Being there already counts as 0. Authors who count a return instead get 1 step more.
        """
        if not self.is_irreducible:
            raise ValueError("Kemeny's constant needs a chain whose states all lead to each other")
        shares, times = self._shares, self.passage_times()
        if not np.isfinite(times).all():
            raise ValueError("some passage times are beyond the range of floating point")
        return float(shares @ times @ shares)

    @property
    def is_reversible(self) -> bool:
        """Whether, once stationary, the chain moves between any two states equally both ways."""
        return transformations.is_balanced(self._explicit, self._shares)

    def reversed(self) -> Self:
        """The stationary chain with time run backwards. It starts from `long_run()`."""
        return self._like(self._backwards(), self.states, self.long_run())

    def _backwards(self) -> Matrix:
        if transient := self.transient_states:
            raise ValueError(f"a chain with transient states ({listing(transient)}) has no reverse")
        if self._shares.min() > transformations.TINY:
            return transformations.reversed_matrix(self._explicit, self._shares)
        raise ValueError("some states are too improbable, below 1e-290, to reverse the chain")

    def lump(self, groups: Any, approximate: bool = False) -> Self:
        """The chain of groups of states, given as {name: states} or as lists of states.

        States left out stay as they are. A group's members must all move alike between groups,
        or the result would not be Markov; `approximate` averages them by their long-run shares.
        """
        names, owners = transformations.partition(groups, self.states)
        matrix, weights = self._explicit, np.ones(self.n_states)
        if approximate:
            shares = self.long_run()
            weights = np.where(np.bincount(owners, shares)[owners] > 0, shares, 1)
        merged = transformations.lumped(matrix, owners, weights)
        if not approximate and (odd := transformations.misfit(matrix, owners, merged)) is not None:
            raise ValueError(
                f"the state {self.states[odd]!r} moves differently from the rest of the group "
                f"{names[owners[odd]]!r}, so the groups do not form a Markov chain; "
                "approximate=True averages their moves"
            )
        return self._like(merged, names, np.bincount(owners, self.start).astype(np.float64))

    def _visits(self, start: Any, until: Any) -> Floats:
        first = self._network.padded(self._from(start))
        return hitting.visits(self._network, first, self._marked(until))[: self.n_states]

    def _rewards(self, gains: Floats, until: Any, leak: float) -> Floats:
        network = self._network
        totals = hitting.rewards(network, network.padded(gains), self._marked(until), leak)
        return totals[: self.n_states]

    def _between_visits(self, rates: Floats | float) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (self._shares * rates)
