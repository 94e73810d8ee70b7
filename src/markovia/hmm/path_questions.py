"""Paths other than Viterbi's, and how long until a state comes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markovia import engine
from markovia.chain.matrices import require_room
from markovia.chain.model import MarkovChain
from markovia.chain.structure import marked_states
from markovia.core.checks import generator, whole_number
from markovia.core.types import Data, Floats, Ints, Label, Seed
from markovia.data import Sequences
from markovia.engine.cpu.forward import log_messages_with_emissions, require_possible
from markovia.hmm.decoding import Decoded, Path
from markovia.hmm.parts import Parts
from markovia.inference.encoding import EncodedData, ending_in, ruled_out
from markovia.inference.model import Model

MAX_RANKED = 10_000


class PathList(Decoded):
    """Several paths through the same data. Indexing or iterating gives each as a `Path`.

    `states` and `indices` are (paths, steps), and `log_probabilities` (paths, sequences).
    """

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, at: Any) -> Any:
        kind = PathList if isinstance(at, slice) else Path
        return kind(self.indices[at], self.log_probabilities[at], self.labels, self.data)

    def __iter__(self) -> Iterator[Path]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"PathList(states={self.states!r}, log_probabilities={self.log_probabilities!r})"


class PathQuestions(Parts):
    """For data that the model cannot produce, each raises an error that names the step.

    `final_state` is a state in which every sequence is known to end.
    """

    def best_paths(
        self, data: Data, k: int, *, final_state: Label = None, unknown: str = "error"
    ) -> PathList:
        """The `k` most probable paths, the best first; fewer if fewer are possible.

        Each sequence is ranked by itself. One that runs out of paths before the others repeats
        its last, with a log probability of minus infinity.

        >>> from markovia.examples.textbook import urns
        >>> ranked = urns.best_paths(["red", "white", "red"], 2)
        >>> ranked.states.tolist(), np.exp(ranked.log_probabilities).ravel()
        ([[3, 3, 3], [3, 2, 2]], array([0.0147 , 0.01008]))
        """
        k = whole_number(k, "k", 1, MAX_RANKED)
        with EncodedData(self, ending_in(self, data, final_state), unknown) as observed:
            found = engine.k_best_paths(_whole_trellis(self, observed, k), k)
        ranks = np.arange(max(len(logs) for _, logs in found))
        slots = np.hstack([paths.take(ranks, axis=0, mode="clip") for paths, _ in found])
        padded = [np.append(logs, -np.inf).take(ranks, mode="clip") for _, logs in found]
        return _listed(self, observed.data, slots.T, np.array(padded))

    def sample_paths(
        self,
        data: Data,
        count: int,
        seed: Seed = None,
        *,
        final_state: Label = None,
        unknown: str = "error",
    ) -> PathList:
        """Independent draws of the whole path, given the observations.

        >>> from markovia.examples.textbook import urns
        >>> urns.sample_paths(["red", "white", "red"], 100, seed=0).states.shape
        (100, 3)
        """
        count, rng = whole_number(count, "count", 1), generator(seed)
        with EncodedData(self, ending_in(self, data, final_state), unknown) as observed:
            found = engine.sample_paths(_whole_trellis(self, observed, count), count, rng)
        return _listed(self, observed.data, *found)

    def posterior_path(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Path:
        """Of the paths that can happen, the one expected to be right at the most steps.

        It is each step's likeliest state, unless those would make an impossible path.

        >>> from markovia.examples.textbook import urns
        >>> urns.posterior_path(["red", "white", "red"]).states.tolist()
        [3, 2, 3]
        """
        with EncodedData(self, ending_in(self, data, final_state), unknown) as observed:
            trellis = observed.trellis(self)
            chances = engine.posterior(trellis)
        evidence, logs = (
            replace(trellis, state_of=None).log_emissions_at,
            trellis.transitions.log_weights,
        )
        allowed = (lambda rows: _if_possible(logs(rows))) if callable(logs) else _if_possible(logs)
        scored = replace(
            trellis,
            log_start=_if_possible(trellis.log_start),
            transitions=engine.TransitionWeights(trellis.transitions.graph, allowed),
            log_emissions=lambda rows: chances[rows] + _if_possible(evidence(rows)),
        )
        path = self.operator.states_of(engine.viterbi(scored)[0])

        def on_the_path(rows: Ints) -> Floats:
            return np.where(ruled_out(path[rows], self.n_states), -np.inf, evidence(rows))

        totals = engine.viterbi(replace(trellis, log_emissions=on_the_path))[1]
        return Path(observed.data.to_source_order(path), totals, self.states, observed.data)

    def time_until(
        self,
        data: Data,
        targets: Any,
        covariates: Mapping[str, float] | None = None,
        *,
        unknown: str = "error",
    ) -> Floats:
        """(steps,) the expected steps until a state in `targets`, given the observations so far.

        A sequence's last value is the present one. Being there already counts as 0, and the
        time is infinite if the targets may never be reached. Transitions that follow covariates
        need the values at which these are to stay.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.time_until(["dry", "soggy"], "rainy").round(2)
        array([3.41, 1.37])
        """
        is_target = marked_states(targets, self.states, "targets")
        matrix = self.operator.steady_matrix(covariates or {})
        slots = np.flatnonzero(is_target[self.operator.states_of(np.arange(matrix.shape[0]))])
        times = MarkovChain(matrix).hitting_times(slots.tolist())
        endless = np.isinf(times)
        with EncodedData(self, data, unknown) as observed:
            trellis = _whole_trellis(self, observed, 1)
            require_possible(trellis, engine.log_likelihoods(trellis))
        # Logarithms, since a chance of never arriving counts however far it underflows.
        logs = log_messages_with_emissions(trellis)
        may_miss = logs.max(axis=1, where=endless, initial=-np.inf) > -np.inf
        logs -= logs.max(axis=1, keepdims=True)
        chances = np.exp(logs, out=logs)
        means = chances @ np.where(endless, 0, times) / (chances @ np.ones(len(times)))
        return observed.data.to_source_order(np.where(may_miss, np.inf, means))


def _whole_trellis(model: Model, observed: EncodedData, n_paths: int) -> engine.Trellis:
    """For a question that keeps a number for every row in each slot, and in each path."""
    require_room(observed.data.n_steps, max(model.operator.n_expanded, n_paths), "this question")
    return observed.trellis(model)


def _listed(model: Model, data: Sequences, slots: Ints, logs: Floats) -> PathList:
    """From slots (steps, paths) and log probabilities (sequences, paths)."""
    return PathList(
        data.to_source_order(model.operator.states_of(slots)).T, logs.T, model.states, data
    )


def _if_possible(logs: Floats) -> Floats:
    return np.where(logs > -np.inf, 0.0, logs)
