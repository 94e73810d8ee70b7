"""The hidden Markov model."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import labelled
from markovia.chain.states import start_vector
from markovia.core.display import Displayed, Table
from markovia.core.domains import Domain
from markovia.core.labels import Labels
from markovia.core.logs import weighted_sum
from markovia.core.notes import on_command_line
from markovia.core.parameters import Parametric
from markovia.core.types import Data, Floats, Ints, Label, Seed
from markovia.data.time.steps import ROW, step_name
from markovia.data.timing import in_time_units
from markovia.emissions.base import Emissions
from markovia.hmm import (
    continuous_time,
    decoding,
    evaluation,
    forecasting,
    path_probabilities,
    residuals,
    sampling,
)
from markovia.hmm.annotation import annotated
from markovia.hmm.arguments import left_out_positions, matched
from markovia.hmm.paths import Path, PathList
from markovia.hmm.predictions import Forecast
from markovia.inference.encoding import sequences_for, with_final_state
from markovia.out_of_core.chunks import Chunks
from markovia.transitions.base import Transitions
from markovia.transitions.histories import Histories
from markovia.transitions.matrix import ConstantMatrix, as_operator
from markovia.transitions.start import Start
from markovia.transitions.stationary_start import STATIONARY, StationaryStart


class HMM(Displayed, Parametric):
    """A hidden Markov model: a start, transitions between hidden states, and their emissions.

    Args:
        start: (states,) the distribution of the first state; or a state, {state: probability},
            "stationary", or a `LogitStart`.
        transitions: (states, states) probabilities whose rows sum to 1, dense or sparse; or an
            operator, for covariates, durations or a higher order.
        emissions: a family such as `Categorical`, `Gaussian` or `Poisson`.
        states: their names; 0, 1, ... if not given.
        columns: the names of the observed columns, by which they are found in a table.
        left_out: the positions of columns of the training data that the model does not observe.
            Data whose columns are not matched by name may come with these or without them.
        step: the time that one transition takes, such as "1 month", or "row". Data with times is
            counted in it, unless the data states its own. A fit takes it from the training data.

    The methods share two options. `final_state` is a state in which every sequence is known to end.
    `unknown` treats a symbol outside the alphabet as an "error", as "missing", or as "rare", which
    has the family's `rare` probability. Results by step are in the order of the rows that came in.
    Impossible data has a log-likelihood of minus infinity; decoding it is an `ImpossibleDataError`.

    >>> import markovia as mk
    >>> counts = mk.Poisson([2, 10])
    >>> traffic = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], counts, states=["calm", "busy"])
    >>> traffic.decode([1, 3, 12, 9]).states.tolist()
    ['calm', 'calm', 'busy', 'busy']
    """

    start: Any
    transitions: Any
    emissions: Emissions
    states: Labels
    n_states: int
    columns: tuple[str, ...] | None
    left_out: tuple[int, ...] | None
    step: str | None
    start_model: Start
    """`start` as a component."""
    operator: Transitions
    """`transitions` as a component."""
    expanded: Transitions
    """What inference runs on: the operator, or its chain of histories if the emissions need it."""

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Emissions,
        states: Iterable[Label] | None = None,
        columns: Iterable[str] | None = None,
        left_out: Iterable[int] | None = None,
        step: Any = None,
    ) -> None:
        if not isinstance(transitions, Transitions):
            transitions, states = labelled(transitions, states)
        operator = as_operator(transitions)
        emissions, labels, columns = matched(emissions, operator.n_states, states, columns)
        if isinstance(start, str) and start == STATIONARY and start not in labels:
            is_constant = isinstance(operator, ConstantMatrix)
            chain = MarkovChain(operator.state_matrix(), labels) if is_constant else None
            start = StationaryStart() if chain is None else chain.stationary()
        if isinstance(start, StationaryStart):
            start = start.of(operator)
        elif not isinstance(start, Start):
            is_vector = type(start) is np.ndarray and start.shape == (len(labels),)
            start = Start(start if is_vector else start_vector(start, labels))
        if start.n_states != len(labels):
            raise ValueError(f"the start has {start.n_states} states, not {len(labels)}")
        if operator.is_continuous and (emissions.lags or emissions.memory):
            raise ValueError("a family with lags counts in steps, which continuous time lacks")
        is_matrix = isinstance(operator, ConstantMatrix)
        self._set(
            start=start.start if type(start) is Start else start,
            transitions=operator.state_matrix() if is_matrix else operator,
            emissions=emissions,
            states=labels,
            n_states=len(labels),
            columns=columns,
            left_out=None
            if left_out is None
            else left_out_positions(left_out, emissions.n_columns),
            step=ROW if operator.is_continuous else step_name(step),
            start_model=start,
            operator=operator,
            expanded=Histories(operator, emissions.memory) if emissions.memory else operator,
        )

    @cached_property
    def chain(self) -> Any:
        """The hidden `MarkovChain`, or in continuous time `ContinuousChain`."""
        if self.operator.is_continuous:
            if self.operator.covariates:
                at = "--at" if on_command_line.get() else "chain_at"
                raise ValueError(f"these rates follow covariates; give their values with {at}")
            return continuous_time.steady_chain(self, None)
        matrix, start = self.operator.state_matrix(), self.start_model.typical
        return MarkovChain(matrix, self.states, start, self.step)

    def chain_at(self, covariates: Mapping[str, Any] | None = None, time: Any = None) -> Any:
        """The hidden chain, were the covariates to keep these values, and any others typical ones.

        For rates that change at given times, it has those that hold at `time`.

        >>> import markovia as mk
        >>> wear = mk.ContinuousTransitions([[0, 0.1], [0, 0]], [[0, np.log(2)], [0, 0]], "~ load")
        >>> mk.HMM(0, wear, mk.Poisson([1, 5])).chain_at({"load": 1}).hitting_times(1)
        array([5., 0.])
        """
        return continuous_time.chain_at(self, covariates, time)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The covariates that data for this model must have."""
        components = self.start_model, self.operator, self.emissions
        return tuple(dict.fromkeys(name for part in components for name in part.covariates))

    @property
    def lags(self) -> int:
        """How many earlier rows a step reads."""
        return max(self.emissions.lags, self.operator.lags)

    # Evaluation

    def log_likelihood(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> float:
        """log P(observations), by the forward algorithm. Each sequence counts by its weight.

        With `final_state` it is log P(observations, final state), as in `fit`.

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.log_likelihood(["red", "white", "red"]))), 6)
        0.130218
        """
        data = data if isinstance(data, Chunks) else sequences_for(self, data)
        by_sequence = evaluation.log_likelihoods(self, data, final_state, unknown)
        return weighted_sum(by_sequence, data.weights)

    def log_likelihoods(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(sequences,) the log-likelihood of each sequence.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_likelihoods([["red"], ["red", "white", "red"]]))
        array([0.54    , 0.130218])
        """
        return evaluation.log_likelihoods(self, data, final_state, unknown)

    def step_log_likelihoods(self, data: Data, *, unknown: str = "error") -> Floats:
        """(steps,) log P(observation | the earlier ones). A low one marks an anomaly.

        They add up to the log-likelihood, so a missing observation gets 0. An impossible step gets
        minus infinity, and the later ones are scored as if it, and any known state, were missing.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.step_log_likelihoods(["red", "white", "red"])).round(3)
        array([0.54 , 0.459, 0.525])
        """
        return residuals.step_log_likelihoods(self, data, unknown)

    def log_forward(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(steps, states) the forward variables: log α = log P(observations so far, state).

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_forward(["red", "white"]))[1]
        array([0.077 , 0.1104, 0.0606])
        """
        return evaluation.log_forward(self, with_final_state(self, data, final_state), unknown)

    def log_backward(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(steps, states) the backward variables: log β = log P(later observations | state).

        With a higher order or durations, it is given the observations so far as well.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_backward(["red", "white"]))[0]
        array([0.46, 0.51, 0.43])
        """
        return evaluation.log_backward(self, with_final_state(self, data, final_state), unknown)

    def filter(self, data: Data, *, unknown: str = "error") -> Floats:
        """(steps, states) the filtered probabilities: P(state | observations so far).

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.filter(["dry", "soggy"])[0].round(2)
        array([0.88, 0.1 , 0.02])
        """
        return evaluation.state_probabilities(self, sequences_for(self, data), unknown, False)

    def posterior(self, data: Data, *, final_state: Label = None, unknown: str = "error") -> Floats:
        """(steps, states) the smoothed probabilities, by forward-backward: P(state | sequence).

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.posterior(["dry", "soggy"])[0].round(2)
        array([0.79, 0.17, 0.03])
        """
        data = with_final_state(self, data, final_state)
        return evaluation.state_probabilities(self, data, unknown, True)

    def posterior_at(self, data: Data, times: Any, *, unknown: str = "error") -> Floats:
        """(sequences, times, states) in continuous time, P(state | sequence) at any times.

        These may lie between the rows or after them, and give NaN before a sequence begins.
        They are (times,) for all the sequences, or (sequences, times).

        >>> import markovia as mk
        >>> wear = mk.HMM(0, mk.ContinuousTransitions([[0, 1], [0, 0]]), mk.Categorical(np.eye(2)))
        >>> wear.posterior_at(mk.Sequences([0, 1], times=[0, 2]), [1, 5]).round(3)
        array([[[0.269, 0.731],
                [0.   , 1.   ]]])
        """
        return continuous_time.posterior_at(self, sequences_for(self, data), times, unknown)

    def expected_transitions(
        self,
        data: Data,
        *,
        by_sequence: bool = False,
        final_state: Label = None,
        unknown: str = "error",
    ) -> Any:
        """(states, states) the expected count of each transition, given the observations: Σ ξ.

        Each sequence counts by its weight, and a sparse model gives a sparse array. With
        `by_sequence` it is dense, (sequences, states, states) and not weighted.

        >>> from markovia.examples.textbook import urns
        >>> urns.expected_transitions(["red", "white", "red"]).sum().round(9).item()
        2.0
        """
        data = with_final_state(self, data, final_state)
        return evaluation.expected_transitions(self, data, by_sequence, unknown)

    # Decoding

    def decode(self, data: Data, *, final_state: Label = None, unknown: str = "error") -> Path:
        """The most probable path, by the Viterbi algorithm. Ties go to the first state.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.decode(["dry", "damp", "soggy"]).states.tolist()
        ['sunny', 'cloudy', 'rainy']
        >>> seaweed.decode(["dry", "damp", "soggy"], final_state="cloudy").states.tolist()
        ['sunny', 'sunny', 'cloudy']
        """
        return decoding.viterbi(self, with_final_state(self, data, final_state), unknown)

    def posterior_path(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Path:
        """Posterior-Viterbi decoding: the feasible path with the most expected correct states.

        >>> from markovia.examples.textbook import urns
        >>> urns.posterior_path(["red", "white", "red"]).states.tolist()
        [3, 2, 3]
        """
        return decoding.posterior_viterbi(self, with_final_state(self, data, final_state), unknown)

    def best_paths(
        self, data: Data, k: int, *, final_state: Label = None, unknown: str = "error"
    ) -> PathList:
        """k-best Viterbi: the `k` most probable paths, best first; fewer if fewer are possible.

        Each sequence is ranked by itself. One that runs out of paths before the others repeats
        its last, with a log probability of minus infinity.

        >>> from markovia.examples.textbook import urns
        >>> urns.best_paths(["red", "white", "red"], 2).states.tolist()
        [[3, 3, 3], [3, 2, 2]]
        """
        return decoding.k_best_viterbi(self, with_final_state(self, data, final_state), k, unknown)

    def sample_paths(
        self,
        data: Data,
        count: int,
        seed: Seed = None,
        *,
        final_state: Label = None,
        unknown: str = "error",
    ) -> PathList:
        """Posterior sampling: independent draws of the whole path, given the observations.

        >>> from markovia.examples.textbook import urns
        >>> urns.sample_paths(["red", "white", "red"], 100, seed=0).states.shape
        (100, 3)
        """
        return decoding.sample_paths(
            self, with_final_state(self, data, final_state), count, seed, unknown
        )

    def annotate(
        self,
        table: Data,
        by: str | Iterable[str] | None = None,
        sort_by: str | Iterable[str] | None = None,
        *,
        method: str = "viterbi",
        unknown: str = "error",
    ) -> Any:
        """A copy of a table, of its kind and with its index, plus `state` and `p_STATE` columns.

        Data that is no table gives a pandas frame. `by` and `sort_by` are as in `from_table`.
        `method` is "viterbi" or "posterior" for the path, with smoothed probabilities; or "filter".

        >>> from markovia.examples.textbook import seaweed
        >>> list(seaweed.annotate({"seaweed": ["dry", "soggy"]}))
        ['seaweed', 'state', 'p_sunny', 'p_cloudy', 'p_rainy']
        """
        return annotated(self, table, by, sort_by, method, unknown)

    # The probabilities of given paths

    def path_log_probability(self, states: Data, covariates: Any = None) -> float:
        """log P(path), for one path of state labels or a list of them.

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.path_log_probability([3, 3, 3]))), 6)
        0.1
        """
        return path_probabilities.prior(self, states, covariates)

    def conditional_log_probability(
        self, data: Data, states: Data, *, unknown: str = "error"
    ) -> float:
        """log P(observations | path).

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.conditional_log_probability(["red", "red"], [1, 3]))), 6)
        0.35
        """
        return path_probabilities.given_path(self, data, states, unknown, joint=False)

    def joint_log_probability(self, data: Data, states: Data, *, unknown: str = "error") -> float:
        """log P(observations, path): the complete-data log-likelihood.

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.joint_log_probability(["red", "white", "red"], [3, 3, 3]))), 6)
        0.0147
        """
        return path_probabilities.given_path(self, data, states, unknown, joint=True)

    def enumerate_paths(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> path_probabilities.Enumeration:
        """Every path through one short sequence: the sum that the forward algorithm replaces.

        >>> from markovia.examples.textbook import urns
        >>> every = urns.enumerate_paths(["red", "white", "red"])
        >>> len(every.states), round(float(np.exp(every.log_likelihood)), 6)
        (27, 0.130218)
        """
        return path_probabilities.enumeration(
            self, with_final_state(self, data, final_state), unknown
        )

    # Prediction and simulation

    def forecast(
        self,
        data: Data,
        steps: int = 1,
        *,
        covariates: Any = None,
        interval: Any = None,
        unknown: str = "error",
    ) -> Forecast:
        """The predictive distribution of each of the `steps` steps that follow one sequence.

        A model that uses covariates needs their future values, in a mapping or a table:
        for each one a number, or (steps,). In continuous time they keep their last values by
        default, and the steps are an `interval` apart: 1 in the unit of the rates, by default.

        >>> import markovia as mk
        >>> ahead = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Poisson([2, 10])).forecast([1], 2)
        >>> ahead.state_probabilities[1], ahead.mean, ahead.quantile(0.9)
        (array([0.25, 0.75]), array([6., 8.]), array([13., 14.]))
        """
        if (data := sequences_for(self, data)).n_sequences > 1:
            raise ValueError(
                f"forecast follows one sequence, but the data has {data.n_sequences}; "
                "forecasts gives one for each"
            )
        return forecasting.forecasts(self, data, steps, covariates, unknown, interval)[0]

    def forecasts(
        self,
        data: Data,
        steps: int = 1,
        *,
        covariates: Any = None,
        interval: Any = None,
        unknown: str = "error",
    ) -> list[Forecast]:
        """A `forecast` for each sequence. A covariate may also be (sequences, steps).

        >>> from markovia.examples.textbook import urns
        >>> [each.density("red").round(3) for each in urns.forecasts([["red"], ["white"] * 2])]
        [array([0.541]), array([0.522])]
        """
        data = sequences_for(self, data)
        return forecasting.forecasts(self, data, steps, covariates, unknown, interval)

    def time_until(
        self, data: Data, targets: Any, covariates: Any = None, *, unknown: str = "error"
    ) -> Floats:
        """(steps,) the expected hitting time of `targets`, given the observations so far.

        Being in a target counts as 0, and the time is infinite if none may ever be reached.
        Transitions that follow covariates need the values at which these are to stay.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.time_until(["dry", "soggy"], "rainy").round(2)
        array([3.41, 1.37])
        """
        return forecasting.hitting_times(self, data, targets, covariates, unknown)

    def one_step_ahead(self, data: Data, *, unknown: str = "error") -> residuals.OneStep:
        """The forecast of every step from those before it: states, mean, quantiles and intervals.

        >>> import markovia as mk
        >>> mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Poisson([2, 10])).one_step_ahead([1, 9]).mean
        array([2., 6.])
        """
        return residuals.predictions(self, data, unknown, smooth=False)

    def pseudo_residuals(
        self, data: Data, *, given: str = "past", seed: Seed = None, unknown: str = "error"
    ) -> Floats:
        """(steps,) or (steps, columns): each value's predictive cdf, as a standard normal score.

        If the model is right they are standard normal, and given the past, independent in time.
        They are NaN where missing, and stop at ±37.5, where floats run out.

        Args:
            given: "past", or "others" for all the other steps of the sequence.
            seed: a count, or any value with a probability of its own, spans an interval of
                scores. By default it gets the middle; with a seed, a point drawn at random.

        >>> import markovia as mk
        >>> mk.HMM([1], [[1]], mk.Gaussian([10], 4)).pseudo_residuals([9, 13, -10]).round(6)
        array([ -0.5,   1.5, -10. ])
        """
        return residuals.pseudo_residuals(self, data, given, seed, unknown)

    def sample(
        self, steps: Any, seed: Seed = None, *, covariates: Any = None, times: Any = None
    ) -> sampling.Sample:
        """Simulate one sequence of `steps` steps, or one for each of a list of lengths.

        A model that uses covariates needs, for each, one number or one for every step.
        In continuous time the steps are visits at `times`: one for every step, or one list for all
        the sequences; by default 0, 1, 2. An entry into an exactly timed state adds a row.

        >>> from markovia.examples.textbook import urns
        >>> drawn = urns.sample([3, 2], seed=0)
        >>> drawn.observations.shape, drawn.data.lengths.tolist()
        ((5,), [3, 2])
        """
        return sampling.sample(self, steps, seed, covariates, times)

    # The parameters, for learning

    def domains(self) -> dict[str, Domain]:
        return self.start_model.domains() if type(self.start_model) is Start else {}

    def parts(self) -> Mapping[str, Parametric]:
        start = {} if type(self.start_model) is Start else {"start": self.start_model}
        return {**start, "transitions": self.operator, "emissions": self.emissions}

    def _rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Any]) -> Self:
        start = self.start_model._rebuilt(own, {}) if own else parts.get("start", self.start_model)
        operator = parts.get("transitions", self.operator)
        emissions = parts.get("emissions", self.emissions)
        reading = self.columns, self.left_out, self.step
        return type(self)(start, operator, emissions, self.states, *reading)

    def reordered(self, order: Ints) -> Self:
        """A copy whose state `k` is this one's state `order[k]`, under the default names."""
        start, operator = self.start_model.reordered(order), self.operator.reordered(order)
        emissions = self.emissions.reordered(order)
        return type(self)(start, operator, emissions, None, self.columns, self.left_out, self.step)

    @cached_property
    def _log_start(self) -> Floats:
        """(expanded,) of a start that every sequence shares."""
        return self.expanded.log_start(self.start_model.typical)

    def _sections(self) -> list[str | Table]:
        step, sojourns = f", in steps of {self.step}" * (self.step not in (None, ROW, "1")), []
        if in_time_units(1, self.step) and self.transitions is not self.operator:
            exits = (1 - self.transitions.diagonal()).tolist()
            cells = [[in_time_units(1 / p, self.step) if p > 0 else "for ever"] for p in exits]
            sojourns.append(Table("", self.states, ["mean sojourn time"], cells))
        heading = f"HMM with {self.n_states} states and {type(self.emissions).__name__} emissions"
        return [
            continuous_time.heading(self) if self.operator.is_continuous else heading + step,
            *self.start_model.tables(self.states),
            *self.operator.tables(self.states),
            *sojourns,
            *self.emissions.tables(self.states, self.columns),
        ]
