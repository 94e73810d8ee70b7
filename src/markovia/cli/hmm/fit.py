"""`markovia fit`."""

import json
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from markovia.cli.hmm.scale import DEFAULT_SCALE, Scale, scan_of
from markovia.cli.hmm.training import DEFAULT_TRAINING, Task, Training, learning_from
from markovia.cli.options import DEFAULT_READING, Output, Reading
from markovia.cli.printing import emit, say, wants_json

if TYPE_CHECKING:
    from markovia.io.tables.reading import TableData
    from markovia.learning.evaluation.selection import Selection
    from markovia.learning.result import Fit

_FACTS = ("log_likelihood", "aic", "bic", "n_parameters", "n_observations", "converged", "prior")
_FACTS_OF_SEARCH = ("n_iterations", "n_starts", "n_agreed", "unused_states", "collapsed_states")


def command(
    file: str,
    /,
    *,
    output: Output = None,
    criterion: Literal["bic", "aic", "icl", "held-out"] | None = None,
    held_out: str | None = None,
    errors: bool = False,
    bootstrap: int | None = None,
    level: float = 0.95,
    checkpoint: str | None = None,
    training: Training = DEFAULT_TRAINING,
    reading: Reading = DEFAULT_READING,
    scale: Scale = DEFAULT_SCALE,
) -> None:
    """Learn a hidden Markov model, and print it.

    Args:
        file: The data: CSV, Excel, Parquet, JSON Lines, FASTA or text; - is standard input.
            A folder or a quoted pattern is read a piece at a time.
        output: Save the model here.
        criterion: How a range of --states is judged; bic by default. held-out cross-validates.
        held_out: Other data, on which a range of --states is judged.
        errors: Add standard errors and intervals, from the likelihood's curvature.
        bootstrap: Add them from so many refits to simulated data.
        level: The coverage of the intervals; 0.95 by default.
        checkpoint: Keep the work done in this file. The same command then resumes from it.
    """
    import markovia as mk
    from markovia.core.checks import whole_number
    from markovia.io.atomic import check_writable

    check_writable(output, file, held_out, training.initial, checkpoint)
    if checkpoint and output and Path(checkpoint).resolve() == Path(output).resolve():
        raise ValueError("--checkpoint and --output need a file each")
    if not 0 < level < 1:
        raise ValueError(f"--level must lie between 0 and 1, as 0.95 does; it is {level:g}")
    if bootstrap is not None:
        whole_number(bootstrap, "--bootstrap", 2, 1_000_000)
    with scale.reading(file, reading, output, checkpoint) as reading:
        task = training.task(file, reading)
        scan_of(task.source, bootstrap=bootstrap, final_state=training.final_state)
        task.options["checkpoint"] = checkpoint
        other = None if held_out is None else _held_out(held_out, task, training, reading)
        with learning_from(task.source):
            try:
                found, selection = _learned(task, criterion, other)
            except mk.Interrupted as stop:
                _keep(stop.model, output, reading.to_save(task.source.layout))
                raise
            spread = None
            if bootstrap is not None:
                spread = mk.bootstrap(found, bootstrap, level, training.seed)
            elif errors:
                spread = mk.standard_errors(found, level)
    model = found.model
    saved = reading.to_save(task.source.layout.updated(covariates=model.covariates))
    if output:
        mk.save(model, output, reading=saved)
    if output != "-":
        record = _record(found, selection, spread, saved) if wants_json() else None
        parts = (selection, found, spread, output and f"Saved to {output}")
        emit(record, "\n\n".join(str(part) for part in parts if part))


def _learned(
    task: Task, criterion: str | None, other: "TableData | None"
) -> tuple["Fit", "Selection | None"]:
    import markovia as mk

    data, counts, options = scan_of(task.source) or task.source.data, task.counts, task.options
    if not (criterion or other or len(counts or ()) > 1):
        return mk.fit(data, counts[0] if counts else None, **options), None
    if counts is None:
        raise ValueError("--criterion and --held-out compare numbers of states; add --states 2-5")
    held_out = other and other.data
    selection = mk.select(data, counts, criterion=criterion, held_out=held_out, **options)
    return selection.best, selection


def _keep(model: Any, output: str | None, saved: dict[str, Any]) -> None:
    """An unfinished model never takes the place of a file that is there."""
    from markovia.saving.models import model_text, save

    if output in (None, "-"):
        text = model_text(model, saved)
        emit({"interrupted": True, "model": json.loads(text)}, text if output else str(model))
        return
    path = Path(output or "").expanduser()
    others = (path.with_stem(f"{path.stem}.unfinished{at or ''}") for at in count())
    free = next(each for each in others if not each.exists()) if path.exists() else path
    save(model, free, reading=saved)
    say(f"Saved the best model so far to {free}")


def _held_out(file: str, task: Task, training: Training, reading: Reading) -> "TableData":
    """Checked before the fits, while a fault can still be placed in the right file."""
    from markovia.cli.hmm.data import read_for_model
    from markovia.learning.specification import ModelSpecification

    with learning_from(task.source):
        shape = (
            task.counts[0] if task.counts else None,
            None,
            training.emissions,
            training.transitions,
        )
        like = (
            task.options["initial"]
            or ModelSpecification(task.source.data, *shape, None, None).template
        )
    saved = reading.to_save(task.source.layout)
    other = read_for_model(file, reading, like, saved, weights=training.weights)
    with other.locating():
        like.log_likelihood(other.data, unknown="missing")
    return other


def _record(found: "Fit", selection: Any, spread: Any, saved: dict[str, Any]) -> dict[str, Any]:
    from markovia.saving.models import model_text

    record = {name: getattr(found, name) for name in (*_FACTS, *_FACTS_OF_SEARCH, "notes")}
    record |= {"family": found.family, "n_states": found.model.n_states, "history": found.history}
    record["model"] = json.loads(model_text(found.model, saved))
    if selection:
        scores = [each.log_likelihood for each in selection.fits.values()]
        tried = {"n_states": list(selection.fits), "log_likelihood": scores}
        record["selection"] = {"criterion": selection.criterion} | tried | selection.criteria
    if spread:
        names = ("level", "estimates", "errors", "lower", "upper", "notes")
        record["uncertainty"] = {name: getattr(spread, name) for name in names}
    return record
