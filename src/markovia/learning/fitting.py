"""`fit`: from data and a few wishes to a model."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import option
from markovia.core.parameters import frozen_masks
from markovia.core.types import Data, Label, Seed
from markovia.data import Sequences, as_sequences
from markovia.data.nesting import refuse_likely_rows
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.registry import named_columns, named_covariates
from markovia.hmm.model import HMM
from markovia.inference.encoding import ending_in, sequences_for
from markovia.inference.sources import MemorySource, Source, surveyed
from markovia.learning import diagnostics, naming, ordering
from markovia.learning.diagnostics import FitWarning
from markovia.learning.em.checkpointing import checkpointing
from markovia.learning.em.driver import MAX_ITERATIONS, TOLERANCE, EMRun
from markovia.learning.em.m_step import Objective
from markovia.learning.initialisation.search import SearchResult, search
from markovia.learning.priors import Prior, PriorChoice, checked_prior, given_prior, weak_prior
from markovia.learning.result import Fit, fit_result
from markovia.learning.specification import ModelSpecification
from markovia.out_of_core.chunks import Chunks
from markovia.out_of_core.source import source_for
from markovia.transitions import registry as operators

METHODS = ("em", "viterbi")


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
    model, it is plain Baum-Welch. Where the data has known states, they are counted.

    Args:
        n_states: how many; not needed with `initial`, `states` or known states.
        emissions: a family's name or class. Text needs none, and nor do numbers with fractions.
        initial: the model to start from. Its state order is kept, and its zeros stay zeros.
        states: names for the states, from the lowest mean to the highest. Where that is not plainly
            what separates them, a `StateOrderError` asks for `order_by`.
        order_by: what rises from the first state to the last: "mean", "variance", a column's name
            (for its mean), "variance(column)" or a symbol (for its probability). With "-" before it
            or "descending" after it, what falls.
        symbols: the alphabet, where the data does not show all of it.
        start: "stationary", or a state or distribution to hold fixed. By default it is learned.
        transitions: "left_to_right", or the name of an operator such as "logit".
        allowed: (states, states) flags for the moves that may happen, or "left_to_right":
            begin in the first state, and stay or go on to the next.
        final_state: the state in which every sequence ends.
        frozen: parameters of `initial` to leave alone: names, or {name: flags for its entries}.
        prior: "auto" is a weak prior, under which nothing is impossible in new data unless it was
            forbidden; with `initial` it is no prior. None is maximum likelihood. Or a `Prior`.
        method: "viterbi" counts along the best path only.
        n_starts: try exactly so many starts, in place of the search that stops by itself.
        max_iterations: the limit for any one start.
        tolerance: stop when the log-likelihood has less than this left to gain.
        seed: for the starts. The same seed gives the same fit.
        client: a `dask.distributed.Client`, whose workers then share the data and the work.
        checkpoint: a file in which to keep the work done. The same call then resumes from it.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> fit(counts, n_states=2, emissions="poisson").model.emissions.rates.round(1)
    array([ 1., 10.])
    """
    whole_number(max_iterations, "max_iterations")
    if n_starts is not None:
        whole_number(n_starts, "n_starts", 1, 100_000)
    if method not in METHODS:
        raise UnknownNameError("method", method, METHODS)
    if not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise ValueError(f"tolerance must be at least 0, not {tolerance!r}")
    prior, states = checked_prior(prior), list(states) if isinstance(states, Iterable) else states
    family = emissions if symbols is None else _with_alphabet(emissions, symbols)
    emissions = emissions if symbols is None else Categorical
    stationary = isinstance(start, str) and start == "stationary"
    fixed_start = None if stationary else start
    source = data
    if not isinstance(data, Source):
        if not isinstance(data, Chunks):
            data = sequences_to_fit(data, initial, emissions, transitions)
        source = source_for(data, client)
    if initial is None:
        if frozen:
            raise ValueError("frozen parameters need values: give them in a model, as initial=")
        shape = n_states, states, family, transitions, allowed, fixed_start
        blueprint = ModelSpecification(source.survey(), *shape)
        model, fixed_start = blueprint.template, blueprint.start
    else:
        shape_given = {"emissions": emissions, "transitions": transitions, "allowed": allowed}
        model = _initial(
            initial,
            n_states,
            states,
            fixed_start,
            {"symbols": symbols, **shape_given, "n_starts": n_starts, "order_by": order_by},
        )
    omissions = []
    if transitions != "matrix":
        may_be_meant = initial is not None or transitions is not None
        omissions = _unused_covariates(model, source.survey(), may_be_meant)
    key = None if order_by is None else naming.sort_key(order_by, model)
    if final_state is not None:
        source = source_for(
            ending_in(
                model,
                source.data if isinstance(source, MemorySource) else source.pieces,
                final_state,
            ),
            client,
        )
    if not (n_observations := source.n_observations(model)):
        raise ValueError("every observation is missing")
    masks = {
        **frozen_masks(model, frozen),
        **frozen_masks(model, None if fixed_start is None else "start"),
    }
    rules = Objective(model, masks, stationary, best_path=method == "viterbi")
    if isinstance(prior, Prior):
        rules = replace(rules, prior=given_prior(prior, model, surveyed(source, model)))
    if initial is not None:
        with checkpointing(checkpoint):
            run = _from_initial(EMRun(source, rules, model), max_iterations, tolerance)
        return _announced(fit_result(SearchResult(run), n_observations, tolerance, omissions))
    if names := ", ".join(blueprint.left_out.values()):
        message = f"The column(s) {names} are constant, and were left out of the model."
        omissions.append(FitWarning(message))
    if prior == "auto":
        rules = replace(rules, prior=weak_prior(model, surveyed(source, model), start is None))
    constraints = ordering.Constraints.of(blueprint, source.survey(), prior)
    rules = replace(rules, groups=constraints.groups())
    with checkpointing(checkpoint):
        limits = max_iterations, tolerance
        found = search(source, blueprint, rules, generator(seed), n_starts, limits, _report)
        is_clear = ordering.put_in_order(found.run, constraints, key, states, limits)
    result = fit_result(found, n_observations, tolerance, omissions)
    if not is_clear:
        raise naming.StateOrderError(result, model.states)
    return _announced(result)


def _announced(result: Fit) -> Fit:
    diagnostics.issue(result.warnings)
    return result


def _with_alphabet(emissions: Any, symbols: Iterable[Label]) -> Any:
    if emissions not in (None, Categorical) and str(emissions).strip().lower() != "categorical":
        raise ValueError(
            f"{option('symbols')} is the alphabet of the family categorical; for one column "
            "among several, give it the family Categorical.using(symbols=...)"
        )
    if not isinstance(symbols, Collection) or isinstance(symbols, set | frozenset):
        raise ValueError(f"symbols must be a list of names, not {symbols!r:.60}")
    return Categorical.using(symbols=list(symbols))


def _unused_covariates(model: HMM, data: Sequences, may_be_meant: bool) -> list[FitWarning]:
    """A warning that names them; an error if nothing suggests that the caller knows."""
    if not (unused := listing(name for name in data.covariates if name not in model.covariates)):
        return []
    if not (may_be_meant or any(name.endswith(".slopes") for name in model.parameters())):
        raise ValueError(
            f"nothing in this model follows the covariate(s) {unused}: use them with "
            f"{option('transitions', 'logit')} or {option('emissions', 'regression')}, or pass "
            f"{option('transitions', 'matrix')} to fit without them"
        )
    return [FitWarning(f"Nothing in this model follows the covariate(s) {unused}.")]


def sequences_to_fit(
    data: Data, initial: HMM | None, emissions: Any, transitions: Any
) -> Sequences:
    """Any form of data, where there may be no model to say how it is to be read."""
    if isinstance(initial, HMM):
        return sequences_for(initial, data)
    columns = None if isinstance(data, Sequences) else named_columns(emissions) or None
    covariates = dict.fromkeys(
        (*named_covariates(emissions), *operators.named_covariates(transitions))
    )
    found = as_sequences(data, columns, list(covariates))
    # With no model to say how many columns there are, whole numbers may be rows as well.
    is_symbols = emissions is Categorical or str(emissions).lower() == "categorical"
    if isinstance(data, list | tuple) and not is_symbols:
        refuse_likely_rows(data, found.values, found.lengths, whole_too=True)
    return found


def _initial(
    model: HMM, n_states: int | None, states: Any, start: Any, others: Mapping[str, Any]
) -> HMM:
    if not isinstance(model, HMM):
        raise ValueError(f"initial must be an HMM, not {type(model).__name__}")
    if n_states not in (None, model.n_states):
        raise ValueError(f"n_states is {n_states}, but the initial model has {model.n_states}")
    for name, value in others.items():
        if value is not None:
            raise ValueError(f"{name}= has no meaning with initial=, which settles it")
    model = model if states is None else model.replace(states=states)
    return model if start is None else model.replace(start=start)


def _report(run: EMRun) -> None:
    progress.report(f"Iteration {run.n_iterations}: log-likelihood {run.objective:.4f}")


def _from_initial(run: EMRun, max_iterations: int, tolerance: float) -> EMRun:
    run.require_possible()
    run.advance(max_iterations - 1, tolerance, _report)
    if max_iterations and run.remaining > tolerance:
        run.step(is_last=True)
    return run
