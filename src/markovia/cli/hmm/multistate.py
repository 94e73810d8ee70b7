"""`markovia multistate`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cyclopts import Group, Parameter

import markovia as mk
from markovia.cli import parsing, results
from markovia.cli.hmm.fit import check_outputs
from markovia.cli.hmm.fit_options import constraint_keywords, fit_errors
from markovia.cli.hmm.inputs import read_for_fit
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_result, wants_json
from markovia.core.checks import tail_probability
from markovia.core.types import Array
from markovia.data.time.steps import ROW
from markovia.io.formats import check_format
from markovia.saving.models import model_text

_FIELDS = ("log_likelihood", "aic", "bic", "n_parameters", "n_observations", "converged", "notes")
Label = Callable[[str], Any]
"""From a state or a code as it was typed, to the value that the data has for it."""


@Parameter(name="*", group=Group("The model", sort_key=10))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The model to estimate.

    Args:
        allowed: The jumps, as from:to,from:to. By default, every change that two visits show.
        states: Their order, as a,b,c.
        exact: The states whose every entry has a row at its time, such as death; or all.
        codes: Values that stand for states: 99=1+2+3 is censored, and 999=3 marks the state 3.
        misclassified: Pairs true:seen, or neighbours.
        emissions: A family, such as gaussian, if the states are hidden behind measurements.
        order_by: What rises from one hidden state to the next, where their jumps do not tell.
        start: observed or learned; or, held fixed, a state or a=0.3,b=0.7.
        rates: A formula for every rate, as in "~ sex + age"; or for some, as in "1:2,1:4 ~ sex".
            Repeat it for others.
        changes: The times at which the rates change, as 5,10.
        shared: Terms that have one effect on all the rates, or in all the states.
        tied: Entries that are equal, as in "rates[1, 4], rates[2, 4]". Repeat it for another tie.
        fixed: Values that are not learned, as in "rates[1, 2]=0.1".
        unit: Of the rates, such as year. Dates count in days, or on such a grid in months.
        weights: The column of each sequence's weight.
        max_iterations: The limit on the iterations.
        seed: For the search among hidden states; 0 by default.
    """

    allowed: list[str] | None = None
    states: str | None = None
    exact: str | None = None
    codes: list[str] | None = None
    misclassified: str | None = None
    emissions: str | None = None
    order_by: str | None = None
    start: str | None = None
    rates: list[str] | None = None
    changes: str | None = None
    shared: list[str] | None = None
    tied: list[str] | None = None
    fixed: list[str] | None = None
    unit: str | None = None
    weights: str | None = None
    max_iterations: int | None = None
    seed: int = 0

    def formulas(self, label: Label) -> Any:
        """`rates`, as `fit_multistate` takes it."""
        formulas: dict[Any, str] = {}
        for text in self.rates or ():
            named, tilde, terms = text.partition("~")
            pairs: Any = (
                parsing.parse_pairs([named], "--rates", label)
                if tilde and named.strip()
                else [None]
            )
            if not tilde or formulas.keys() & {None, *pairs} or (formulas and None in pairs):
                raise ValueError(
                    '--rates takes one formula for all, as in "~ sex", or one for each of some '
                    f'transitions, as in "1:2,1:4 ~ sex", not {text!r}'
                )
            formulas |= dict.fromkeys(pairs, f"~{terms}")
        return formulas.get(None, formulas or None)

    def keywords(self, values: Array) -> dict[str, Any]:
        """Those of `fit_multistate`, for data with these values."""
        value = parsing.label_parser(values)
        state = parsing.number_or_text if self.emissions else value

        def states(text: str, separator: str = ",") -> list[Any]:
            return [state(word.strip()) for word in text.split(separator)]

        names = "emissions", "order_by", "unit", "max_iterations", "seed"
        keywords = {name: getattr(self, name) for name in names}
        keywords |= constraint_keywords(self) | {"rates": self.formulas(state)}
        keywords["allowed"] = self.allowed and parsing.parse_pairs(self.allowed, "--allowed", state)
        keywords["states"] = self.states and states(self.states)
        keywords["exact"] = self.exact and (self.exact == "all" or states(self.exact))
        keywords["changes"] = self.changes and parsing.parse_times(self.changes)
        if (errors := self.misclassified) is not None:
            is_word = errors.lower() in ("neighbours", "neighbors")
            pairs = (
                errors.lower()
                if is_word
                else parsing.parse_pairs([errors], "--misclassified", state)
            )
            keywords["misclassified"] = pairs
        for part in (part for text in self.codes or () for part in text.split(",")):
            code, _, named = (word.strip() for word in part.partition("="))
            if not (code and named):
                raise ValueError(f"--codes takes a value and its states, as 99=1+2, not {part!r}")
            keywords.setdefault("codes", {})[value(code)] = states(named, "+")
        if self.start and "=" in self.start:
            shares = parsing.parse_assignments(self.start, "--start")
            keywords["start"] = {state(name): share for name, share in shares.items()}
        elif self.start:
            keywords["start"] = state(self.start)
        return {name: each for name, each in keywords.items() if each is not None}


DEFAULT_MODEL = ModelOptions()


def command(
    file: str,
    /,
    *,
    output: Output = None,
    at: str | None = None,
    since: str | None = None,
    horizon: float | None = None,
    target: list[str] | None = None,
    prevalence: bool = False,
    level: float = 0.95,
    summary: str | None = None,
    report: str | None = None,
    model: ModelOptions = DEFAULT_MODEL,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Estimate the rates of a multi-state model in continuous time, from visits at any times.

    Args:
        file: The data, with a row for each visit. --by names the subject, and --sort-by the time.
        output: Save the model here.
        at: The covariates at which results hold, as sex=1,age=50; by default typical ones.
        since: For rates that change, the time from which results count.
        horizon: Add the transition probabilities, the time in each state and survival up to it.
        target: States to reach: a,b. Adds the mean time, and with --horizon the probability.
        prevalence: Add the observed and the expected proportion in each state, over time.
        level: The confidence level; 0.95 by default.
        summary: Write every estimate, with its interval, to this table.
        report: Write an HTML page about the fit.
    """
    check_outputs({"output": output, "summary": summary, "report": report}, file)
    check_format(output, "a model", ".json")
    tail_probability(level, "--level")
    covariates = None if at is None else parsing.parse_assignments(at, "--at", may_be_text=True)
    model.formulas(str)  # A mistake in them is named before the file is read.
    formulas = [f"continuous ~{text.partition('~')[2]}" for text in model.rates or ()]
    parts = [(model.emissions, formula, None) for formula in formulas or ["continuous"]]
    source = read_for_fit(
        file, reading, parts, _kinds(model), weights=model.weights, default_step=ROW
    )
    with fit_errors(source):
        fit = mk.fit_multistate(source.data, **model.keywords(source.data.values))
    options = {"covariates": covariates, "since": since and parsing.number_or_text(since)}
    targets = parsing.parse_states(target or [], fit.model.states)
    estimates = _estimates(fit, horizon, targets, level, options)
    check = fit.prevalence() if prevalence else None
    saved = reading.to_save(source.layout.updated(covariates=fit.model.covariates))
    if output:
        mk.save(fit.model, output, reading=saved)
    if summary:
        results.write_table(summary, _in_one_table(fit, estimates, level))
    if report:
        mk.write_report(fit, report)
    if output != "-":
        record = {name: getattr(fit, name) for name in (*_FIELDS, "unit")}
        if wants_json():
            record |= {name: each.table() for name, each in estimates.items()}
            record |= {"prevalence": check.table()} if check else {}
            record |= {"level": level, "model": json.loads(model_text(fit.model, saved))}
        sections = fit.sections_with([*estimates.values(), *filter(None, [check])])
        written = "\n".join(f"Saved to {path}" for path in (output, summary, report) if path)
        print_result(record, "\n\n".join(str(part) for part in (*sections, written) if part))


def _kinds(model: ModelOptions) -> Any:
    """States are symbols, and so is a column of measurements in which a word marks a state."""
    marks = [part.partition("=")[0] for text in model.codes or () for part in text.split(",")]
    words = (
        parsing.number_or_text(word.strip()) for word in marks or (model.exact or "0").split(",")
    )
    return "symbols" if not model.emissions or any(isinstance(w, str) for w in words) else None


def _estimates(
    fit: "mk.MultistateFit", horizon: float | None, targets: list[Any], level: float, at: Any
) -> "dict[str, mk.Estimates]":
    found = {"rates": fit.rates(**at, level=level)}
    if fit.model.operator.terms:  # type: ignore[attr-defined]
        found["hazard_ratios"] = fit.hazard_ratios(level)
    found["sojourn_times"] = fit.sojourn_times(**at, level=level)
    found["next_state_probabilities"] = fit.next_state_probabilities(**at, level=level)
    if horizon is not None:
        found["transition_probabilities"] = fit.transition_probabilities(horizon, **at, level=level)
        found["occupation_times"] = fit.occupation_times(horizon, **at, level=level)
        if not fit.model.transitions.rates.any(axis=1).all():
            found["survival"] = fit.survival(horizon, **at, level=level)
    if targets:
        found["passage_times"] = fit.passage_times(targets, **at, level=level)
    if targets and horizon is not None:
        found["passage_probabilities"] = fit.passage_probabilities(
            targets, horizon, **at, level=level
        )
    return found


def _in_one_table(
    fit: "mk.MultistateFit", estimates: "dict[str, mk.Estimates]", level: float
) -> dict[str, Array]:
    """With the other parameters, such as those of the emissions, after the estimates."""
    from markovia.learning.multistate.estimates import NUMBERS

    tables: list[dict[str, Any]] = [
        each.table() | {"quantity": np.array([each.title], object)} for each in estimates.values()
    ]
    others = fit.summary(level).table()
    is_other = [not name.startswith("transitions.") for name in others["parameter"]]
    others = {name: column[is_other] for name, column in others.items()}
    terms = [
        ", ".join(filter(None, pair)) for pair in zip(others["column"], others["term"], strict=True)
    ]
    tables.append(others | {"quantity": others["parameter"], "term": np.array(terms, object)})
    for table in tables:
        table.setdefault("from", table.get("state"))
    return {
        name: np.concatenate([np.full(len(t["estimate"]), t.get(name)) for t in tables])
        for name in ("quantity", "from", "to", "term", *NUMBERS)
    }
