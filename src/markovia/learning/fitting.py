"""`fit`: estimate a hidden Markov model by EM (Baum, Petrie, Soules and Weiss, 1970)."""

import inspect
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import option
from markovia.core.parameters import Frozen, frozen_masks
from markovia.core.types import Data, Label, Seed
from markovia.data import Sequences
from markovia.data.time.steps import ROW
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.registry import without_formula
from markovia.emissions.regression.glm import GLM
from markovia.hmm.model import HMM
from markovia.inference.encoding import with_final_state
from markovia.inference.sources import MemorySource, Source, encoded_sample
from markovia.learning import diagnostics, label_switching
from markovia.learning.constraints import Constraints
from markovia.learning.em.checkpointing import checkpointing
from markovia.learning.em.driver import MAX_ITERATIONS, TOLERANCE
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.run import EMRun
from markovia.learning.initialisation.lockstep import Tasks, completed
from markovia.learning.initialisation.search import SearchResult, StoppingRule, search, single_start
from markovia.learning.label_switching import OrderConstraints, order_states
from markovia.learning.multistate.result import with_rates
from markovia.learning.priors import Prior, PriorChoice, given_prior, weak_prior
from markovia.learning.reading import is_categorical, sequences_to_fit
from markovia.learning.result import Fit, fit_result
from markovia.learning.score import has_score
from markovia.learning.specification import ModelSpecification
from markovia.out_of_core.chunks import Chunks
from markovia.out_of_core.source import source_for
from markovia.regression.terms import is_formula
from markovia.transitions import registry as operators
from markovia.transitions.logit import LogitTransitions
from markovia.transitions.stationary_start import STATIONARY, StationaryStart

METHODS = ("em", "viterbi")
REFIT_TOLERANCE = 1e-4
"""This much log-likelihood is about a hundredth of a standard error."""


@progress.shown("Fitting")
def fit(
    data: Data,
    n_states: int | None = None,
    emissions: Any = None,
    *,
    initial: HMM | None = None,
    states: Iterable[Label] | None = None,
    order_by: Any = None,
    symbols: Iterable[Label] | None = None,
    start: Any = None,
    transitions: Any = None,
    allowed: Any = None,
    final_state: Label = None,
    shared: Iterable[str] | None = None,
    tied: Iterable[Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    frozen: Iterable[str] | Mapping[str, Any] | None = None,
    prior: PriorChoice = "auto",
    method: str = "em",
    n_starts: int | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
    seed: Seed = 0,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Estimate a hidden Markov model by EM (Baum-Welch), from several starts.

    From data alone, many starts are tried and the best is run to convergence. From an `initial`
    model, it is plain Baum-Welch. Known states in the data make it supervised or semi-supervised.

    Args:
        n_states: how many; not needed with `initial`, `states` or known states.
        emissions: a family's name or class. Text needs none, and nor do numbers with fractions.
            A formula may follow the name, as in "poisson ~ dose + site".
        initial: the model to start from. Its state order is kept, and its zeros stay zeros.
        states: names for the states, from the lowest mean to the highest. If the means do not
            clearly separate them, a `StateOrderError` asks for `order_by`.
        order_by: what rises from the first state to the last: "mean", "variance", a column's name
            (for its mean), "variance(column)" or a symbol (for its probability). With "-" before it
            or "descending" after it, what falls.
        symbols: the alphabet, where the data does not show all of it.
        start: "stationary", a formula such as "~ sex", or a state or distribution to hold fixed.
            By default it is learned.
        transitions: a formula such as "~ wind", "left_to_right", or the name of an operator.
            With "continuous", or "continuous ~ sex", the states change in continuous time.
        allowed: (states, states) flags for the transitions that may happen, or "left_to_right":
            begin in the first state, and stay or go on to the next.
        final_state: the state in which every sequence ends.
        shared: parameters or terms that are common to all states, as in ["variances", "dose"].
        tied: lists of entries that are equal, as in [["means[calm]", "means[busy]"]].
        fixed: values that are not learned, as in {"means": 0, "transitions[a, b]": 0.01}.
        frozen: parameters of `initial` to hold fixed: names, or {name: flags for its entries}.
        prior: "auto" is a weak prior, under which nothing is impossible in new data unless it was
            forbidden; with `initial` it is no prior. None is maximum likelihood. Or a `Prior`.
        method: "viterbi" is Viterbi training (Juang and Rabiner, 1990), on the best path only.
        n_starts: try exactly this many starts, in place of the search that stops by itself.
        max_iterations: the limit for any one start.
        tolerance: stop when the objective has less than this left to gain.
        seed: for the starts. The same seed gives the same fit.
        client: a `dask.distributed.Client`, whose workers then share the data and the work.
        checkpoint: a file in which to keep the work done. The same call then resumes from it.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> fit(counts, n_states=2, emissions="poisson").model.emissions.rates.round(1)
    array([ 1., 10.])
    """
    options = FitOptions(
        n_states, emissions, initial, states, order_by, symbols, start, transitions, allowed,
        final_state, frozen, prior, method, n_starts, max_iterations, tolerance, seed, client,
        checkpoint, shared, tied, fixed,
    )  # fmt: skip
    with checkpointing(checkpoint):
        result = completed(fitting(data, options))
    diagnostics.issue(result.warnings)
    return result


class FitOptions(NamedTuple):
    """The arguments of `fit`, after the data."""

    n_states: int | None
    emissions: Any
    initial: HMM | None
    states: Iterable[Label] | None
    order_by: Any
    symbols: Iterable[Label] | None
    start: Any
    transitions: Any
    allowed: Any
    final_state: Label
    frozen: Iterable[str] | Mapping[str, Any] | None
    prior: PriorChoice
    method: str
    n_starts: int | None
    max_iterations: int
    tolerance: float
    seed: Seed
    client: Any
    checkpoint: str | os.PathLike[str] | None
    shared: Iterable[str] | None
    tied: Iterable[Any] | None
    fixed: Mapping[str, Any] | None

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """With the defaults of `fit`, for use in many fits."""
        (bound := inspect.signature(fit).bind(None, *arguments, **keywords)).apply_defaults()
        given = map(bound.arguments.get, cls._fields)
        return cls._make(list(each) if isinstance(each, Iterator) else each for each in given)


def fitting(data: Data, options: FitOptions) -> Tasks[Fit]:
    """`fit`, as a generator of the tasks that `lockstep` does for one fit or for many at once."""
    n_states, emissions, initial, states, order_by, symbols, start, transitions = options[:8]
    allowed, final_state, frozen, prior, method, n_starts, max_iterations = options[8:15]
    tolerance, seed, client, _, shared, tied, fixed = options[15:]

    # Check the arguments, and read the data.
    stopping = StoppingRule(max_iterations, tolerance)
    _check_options(method, n_starts, stopping, prior)
    states = list(states) if isinstance(states, Iterable) else states
    is_stationary = isinstance(start, str) and start == STATIONARY
    fixed_start = None if is_stationary else start
    family = emissions if symbols is None else _categorical(emissions, symbols)
    emissions = emissions if symbols is None else emissions or Categorical
    if not isinstance(data, Source | Chunks):
        data = sequences_to_fit(data, initial, emissions, transitions, start)
    step = ROW if operators.is_continuous(transitions) else getattr(initial, "step", None)
    source = data if isinstance(data, Source) else source_for(data, client, step)

    # Specify the model.
    if initial is None:
        if frozen:
            raise ValueError(
                f"frozen parameters need values: give them in {option('fixed')}, "
                f"or a model in {option('initial')}"
            )
        if is_stationary and operators.is_logit(transitions):
            fixed_start = StationaryStart()
        specification = ModelSpecification(
            source.covering_sample(), n_states, states, family, transitions, allowed, fixed_start
        )
        specification.constrain(
            constraints := Constraints.of(specification.template, shared, tied, fixed)
        )
        model, fixed_start = specification.template, specification.start
    else:
        _refuse_with_initial(start=start if is_formula(start) else None)
        model = _initial_model(initial, n_states, states, fixed_start)
        if is_stationary and isinstance(model.operator, LogitTransitions):
            model = model.replace(start=STATIONARY)
        model = (constraints := Constraints.of(model, shared, tied, fixed)).imposed(model)
        if (step := source.covering_sample().step) not in (None, model.step):
            model = model.replace(step=step)
        _refuse_with_initial(symbols=symbols, emissions=emissions, transitions=transitions)
        _refuse_with_initial(allowed=allowed, n_starts=n_starts, order_by=order_by)
    warnings = _unused_covariates(model, source.covering_sample(), transitions, initial is not None)
    if initial is None and (names := ", ".join(specification.left_out.values())):
        warnings.append(f"The column(s) {names} are constant, and were left out.")
    key = None if order_by is None else label_switching.sort_key(order_by, model)
    if final_state is not None:
        data = source.data if isinstance(source, MemorySource) else source.chunks
        source = source_for(with_final_state(model, data, final_state), client)
    n_observations = count_observations(source, model)

    # Build the objective: the log-likelihood of the free parameters, plus any log prior.
    is_stationary &= not isinstance(model.start_model, StationaryStart)  # That needs no help.
    masks = _frozen(model, source, frozen, constraints, fixed_start is not None)
    if constraints.ties and not has_score(model):
        raise ValueError("to share or tie parameters, every part of the model must define `score`")
    model_prior = None
    if isinstance(prior, Prior):
        model_prior = given_prior(prior, model, encoded_sample(source, model))
    elif prior == "auto" and initial is None:
        model_prior = weak_prior(
            model, encoded_sample(source, model), start is None or is_formula(start)
        )
    best_path = method == "viterbi"
    problem = EMProblem(model, masks, is_stationary, model_prior, best_path, ties=constraints.ties)

    # Maximise it: by EM from the initial model, or by a search whose states then need an order.
    if initial is not None:
        optimum, is_ordered = _baum_welch(source, problem, stopping), True
    else:
        order = OrderConstraints.of(specification, source.covering_sample(), prior)
        problem, rng = replace(problem, exchangeable=order.groups()), generator(seed)
        optimum = yield from search(source, specification, problem, rng, stopping, n_starts)
        is_ordered = order_states(optimum.run, order, stopping, key, states)

    # Report.
    reusable = options._replace(states=states, client=None, checkpoint=None)
    result = with_rates(fit_result(optimum, n_observations, tolerance, warnings, reusable))
    if not is_ordered:
        raise label_switching.StateOrderError(result, model.states)
    return result


def refit(fitted: Fit, data: Sequences) -> Fit:
    """EM on other data, from the model of a fit and with its objective."""
    source, initial = MemorySource(data), fitted._problem.without_zeros(fitted.model, 1e-3)
    run = EMRun.of(source, fitted._problem, initial, accelerated=True)
    run.require_possible()
    run.advance(MAX_ITERATIONS, REFIT_TOLERANCE)
    return with_rates(
        fit_result(SearchResult(run), source.n_observations(initial), REFIT_TOLERANCE)
    )


def count_observations(source: Source, model: HMM) -> float:
    """The steps that are not missing, by weight. It is an error if there are none."""
    if not (n_observations := source.n_observations(model)):
        raise ValueError("every observation is missing")
    return n_observations


def _frozen(
    model: HMM, source: Source, given: Any, constraints: Constraints, has_fixed_start: bool
) -> Frozen:
    """All the entries that are not learned."""
    masks, data = dict(frozen_masks(model, given)), source.covering_sample()
    masks |= {name: mask | masks.get(name, False) for name, mask in constraints.frozen.items()}
    for name, firsts in constraints.ties.items():
        if name in masks:
            masks[name] = np.isin(firsts, firsts[masks[name]])
    if has_fixed_start:
        masks |= frozen_masks(model, "start")
    if isinstance(source, MemorySource) and data.n_steps == data.n_sequences > 1:
        masks |= frozen_masks(model, "transitions")  # A latent class model has none to learn.
    return masks


def _check_options(method: str, n_starts: Any, stopping: StoppingRule, prior: Any) -> None:
    max_iterations, tolerance = stopping
    whole_number(max_iterations, option("max_iterations").rstrip("="))
    if n_starts is not None:
        whole_number(n_starts, option("n_starts").rstrip("="), 1, 100_000)
    if method not in METHODS:
        raise UnknownNameError("method", method, METHODS)
    if not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise ValueError(f"{option('tolerance').rstrip('=')} must be at least 0, not {tolerance!r}")
    if not (isinstance(prior, Prior | None) or (isinstance(prior, str) and prior == "auto")):
        raise ValueError(
            f'prior must be "auto", None or such as Prior(transitions=1), not {prior!r:.60}'
        )


def _categorical(emissions: Any, symbols: Iterable[Label]) -> Any:
    """The categorical family over a declared alphabet."""
    if emissions is not None and not is_categorical(emissions):
        raise ValueError(
            f"{option('symbols')} is the alphabet of the family categorical; for one column "
            "among several, give it the family Categorical.using(symbols=...)"
        )
    if not isinstance(symbols, Collection) or isinstance(symbols, set | frozenset):
        raise ValueError(f"symbols must be a list of names, not {symbols!r:.60}")
    if isinstance(emissions, str) and (formula := without_formula(emissions)[1]):
        return GLM.using(family="categorical", formula=formula, symbols=list(symbols))
    return Categorical.using(symbols=list(symbols))


def _initial_model(model: HMM, n_states: int | None, states: Any, start: Any) -> HMM:
    """The caller's initial model, with any new names for its states and any fixed start."""
    if not isinstance(model, HMM):
        raise ValueError(f"initial must be an HMM, not {type(model).__name__}")
    if n_states not in (None, model.n_states):
        raise ValueError(f"the initial model has {model.n_states} state(s), not {n_states!r}")
    model = model if states is None else model.replace(states=states)
    return model if start is None else model.replace(start=start)


def _refuse_with_initial(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{option(name)} has no meaning with {option('initial')}")


def _unused_covariates(model: HMM, data: Sequences, transitions: Any, is_given: bool) -> list[str]:
    """A warning that names them, or an error if nothing suggests that the caller meant it."""
    unused = listing(name for name in data.covariates if name not in model.covariates)
    if not unused or transitions == "matrix":
        return []
    is_regression = any(name.endswith(".slopes") for name in model.parameters())
    if not (is_given or transitions is not None or is_regression):
        raise ValueError(
            f"nothing in this model depends on the covariate(s) {unused}: use them with "
            f"{option('transitions', 'logit')} or {option('emissions', 'regression')}, or pass "
            f"{option('transitions', 'matrix')} to fit without them"
        )
    return [f"Nothing in this model depends on the covariate(s) {unused}."]


def _baum_welch(source: Source, problem: EMProblem, stopping: StoppingRule) -> SearchResult:
    """Plain EM from the template. The last iteration allowed needs only a score, not an E step."""
    model, (max_iterations, tolerance) = problem.template, stopping
    optimum = single_start(source, problem, model, StoppingRule(max_iterations - 1, tolerance))
    if max_iterations and optimum.run.remaining_gain > tolerance:
        optimum.run.step(is_last=True)
    return optimum
