"""`markovia fit`."""

import json
from itertools import count
from pathlib import Path
from typing import Any, Literal

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm import compare
from markovia.cli.hmm.fit_each import fit_each
from markovia.cli.hmm.fit_options import DEFAULT_FIT_OPTIONS, FitArguments, FitOptions, fit_errors
from markovia.cli.hmm.inputs import DEFAULT_SCALE, Scale, read_for_model, scan_of
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_note, print_result, wants_json
from markovia.core.checks import tail_probability, whole_number
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format, output_format
from markovia.io.tables.reading import TableData
from markovia.saving.models import model_text

_FIELDS = ("log_likelihood", "aic", "bic", "n_parameters", "n_observations", "converged", "prior")
_SEARCH_FIELDS = ("n_iterations", "n_starts", "n_agreed", "unused_states", "collapsed_states")


def command(
    file: str,
    /,
    *,
    output: Output = None,
    each: bool = False,
    models: str | None = None,
    criterion: Literal["bic", "aic", "icl", "held-out"] | None = None,
    held_out: str | None = None,
    errors: bool = False,
    bootstrap: int | None = None,
    level: float = 0.95,
    summary: str | None = None,
    report: str | None = None,
    against: list[str] | None = None,
    test_samples: int | None = None,
    checkpoint: str | None = None,
    options: FitOptions = DEFAULT_FIT_OPTIONS,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
    scale: Scale = DEFAULT_SCALE,
) -> None:
    """Estimate a hidden Markov model by EM (Baum-Welch), and print it.

    Args:
        file: The data: CSV, Excel, Parquet, JSON Lines, FASTA or text; - is standard input.
            A folder or a quoted pattern is read a chunk at a time.
        output: Save the model here; or with --each, the table.
        each: Fit a model to each sequence, and write a table of their parameters.
        models: With --each, save the models in this new folder.
        criterion: What selects among a range of --states; bic by default. held-out cross-validates.
        held_out: Test data, whose log-likelihood selects among a range of --states.
        errors: Add a summary, with standard errors from the observed information.
        bootstrap: Add them from this many parametric bootstrap samples.
        level: The confidence level; 0.95 by default.
        summary: Write the parameters with their errors, intervals and p-values to this table.
        report: Write an HTML page about the fit, whose pictures have confidence bands.
        against: Compare with the model that has these options changed, by a likelihood-ratio
            test where that is valid: as in emissions=poisson, or "shared=dose; start=".
        test_samples: Test between numbers of states, by this many bootstrap samples.
        checkpoint: Save the progress in this file. The same command then resumes from it.
    """
    outputs = {"checkpoint": checkpoint, "output": output, "summary": summary, "report": report}
    check_outputs(outputs, file, held_out, options.initial)
    if each:
        for_one = criterion, held_out, errors, bootstrap, summary, report, against, test_samples
        if any(for_one) or scale != DEFAULT_SCALE:
            raise ValueError("--each takes no options for selection, standard errors or scans")
        return fit_each(file, output, models, checkpoint, options, reading)
    if models:
        raise ValueError("--models goes with --each; to save one model, pass -o")
    tail_probability(level, "--level")
    if bootstrap is not None:
        whole_number(bootstrap, "--bootstrap", 2, 1_000_000)
    if test_samples is not None:
        whole_number(test_samples, "--test-samples", 1, 100_000)
    if against and options.initial:
        raise ValueError("--against changes options that --initial has settled; pass only one")
    others = compare.variants(options, against or [])
    with scale.reading(file, reading, *outputs.values()) as reading:
        check_format(output, "a model", ".json")
        whole, initial = options.read(file, reading, list(others.values()))
        arguments = options.arguments_for(whole, initial, among_others=bool(others))
        in_memory = {"bootstrap": bootstrap, "against": against, "test_samples": test_samples}
        scan_of(arguments.source, final_state=options.final_state, report=report, **in_memory)
        arguments.keywords["checkpoint"] = checkpoint
        test = None if held_out is None else _read_held_out(held_out, arguments, options, reading)
        with fit_errors(arguments.source):
            try:
                fit, selection = _fit_or_select(arguments, criterion, test)
            except mk.Interrupted as stop:
                _save_interrupted(stop.model, output, reading.to_save(arguments.source.layout))
                raise
            uncertainty = comparison = None
            if bootstrap is not None:
                uncertainty = fit.summary(
                    bootstrap=mk.bootstrap(fit, bootstrap, level, options.seed)
                )
            elif errors or summary:
                uncertainty = fit.summary(level)
            if others or test_samples:
                fits: dict[Any, Any] = {**selection.fits} if selection else {compare.MAIN: fit}
                fits |= compare.fitted(others, whole)
                comparison = mk.compare(fits, test_samples or 0, options.seed)
    model = fit.model
    saved = reading.to_save(arguments.source.layout.updated(covariates=model.covariates))
    if output:
        mk.save(model, output, reading=saved)
    if summary and uncertainty:
        results.write_table(summary, uncertainty.table())
    if report:
        mk.write_report(selection or fit, report)
    if output != "-":
        from markovia.data.timing import grid_record, grid_sentence

        record = _record(fit, selection, uncertainty, saved) if wants_json() else {}
        data = scan_of(arguments.source) or arguments.source.data
        grid = "" if model.operator.is_continuous else grid_sentence(data)
        record |= {} if model.operator.is_continuous else grid_record(data)
        if comparison and wants_json():
            record["comparison"] = comparison.table()
        written = (f"Saved to {path}" for path in (output, summary, report) if path)
        parts = (selection, uncertainty or fit, grid, comparison, "\n".join(written))
        print_result(record, "\n\n".join(str(part) for part in parts if part))
    return None


def check_outputs(outputs: dict[str, str | None], *inputs: str | None) -> None:
    """Refuse, before any work, files that cannot be written, or that two options share."""
    paths = {Path(path).resolve(): name for name, path in outputs.items() if path}
    for name, path in outputs.items():
        if path and (other := paths[Path(path).resolve()]) != name:
            raise ValueError(f"--{name} and --{other} need a file each")
        if name != "checkpoint":
            check_writable(path, *inputs)
    if "-" in (outputs["summary"], outputs["report"]):
        raise ValueError("--summary and --report each name a file")
    output_format(outputs["summary"])
    check_format(outputs["report"], "a report", ".html", ".htm")


def _fit_or_select(
    arguments: FitArguments, criterion: str | None, test: TableData | None
) -> tuple["mk.Fit", "mk.Selection | None"]:
    source, counts, keywords = arguments
    data = scan_of(source) or source.data
    if not (criterion or test or len(counts or ()) > 1):
        return mk.fit(data, counts[0] if counts else None, **keywords), None
    if counts is None:
        raise ValueError("--criterion and --held-out compare numbers of states; add --states 2-5")
    held_out = test and test.data
    selection = mk.select(data, counts, criterion=criterion, held_out=held_out, **keywords)
    return selection.best, selection


def _save_interrupted(model: Any, output: str | None, saved: dict[str, Any]) -> None:
    """An unfinished model never replaces an existing file."""
    if output is None or output == "-":
        text = model_text(model, saved)
        record = {"interrupted": True, "model": json.loads(text)}
        print_result(record, text if output else str(model))
        return
    path = Path(output).expanduser()
    candidates = (path.with_stem(f"{path.stem}.unfinished{at or ''}") for at in count())
    free = next(name for name in candidates if not name.exists()) if path.exists() else path
    mk.save(model, free, reading=saved)
    print_note(f"Saved the best model so far to {free}")


def _read_held_out(
    file: str, arguments: FitArguments, options: FitOptions, reading: ReadOptions
) -> TableData:
    """The test data, checked before the fits so that an error is located in the right file."""
    from markovia.learning.specification import ModelSpecification
    from markovia.regression.terms import is_formula

    source, counts, keywords = arguments
    with fit_errors(source):
        parts = counts[0] if counts else None, None, options.emissions, options.transitions
        start = options.start if is_formula(options.start) else None
        model = keywords["initial"] or ModelSpecification(source.data, *parts, start=start).template
    saved = reading.to_save(source.layout)
    test = read_for_model(file, reading, model, saved, weights=options.weights)
    with test.locating():
        model.log_likelihood(test.data, unknown="missing")
    return test


def _record(
    fit: "mk.Fit", selection: Any, uncertainty: Any, saved: dict[str, Any]
) -> dict[str, Any]:
    record = {name: getattr(fit, name) for name in (*_FIELDS, *_SEARCH_FIELDS, "notes")}
    record |= {"family": fit.family, "n_states": fit.model.n_states, "history": fit.history}
    record["model"] = json.loads(model_text(fit.model, saved))
    if selection:
        scores = [candidate.log_likelihood for candidate in selection.fits.values()]
        tried = {"n_states": list(selection.fits), "log_likelihood": scores}
        record["selection"] = {"criterion": selection.criterion} | tried | selection.criteria
    if uncertainty:
        names = ("level", "estimates", "errors", "lower", "upper", "notes")
        record["uncertainty"] = {name: getattr(uncertainty, name) for name in names}
        record["summary"] = {"parameters": uncertainty.table(), "states": uncertainty.states}
    return record
