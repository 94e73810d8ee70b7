"""`markovia fit --each`."""

import re
from pathlib import Path

import numpy as np

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm.fit_options import FitOptions, fit_errors
from markovia.cli.options import ReadOptions


def fit_each(
    file: str,
    output: str | None,
    models: str | None,
    checkpoint: str | None,
    options: FitOptions,
    reading: ReadOptions,
) -> None:
    """Write a table with a row for each sequence, and save the models in a folder if asked."""
    results.check_output(output, file, options.initial, checkpoint)
    folder = None if models is None else Path(models).expanduser()
    if folder is not None and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"--models needs a new or empty folder, and {models} is not one")
    source, counts, keywords = options.arguments(file, reading)
    if len(counts or ()) > 1:
        raise ValueError("--each fits one number of --states, not a range")
    with fit_errors(source):
        fits = mk.fit_each(
            source.data, counts[0] if counts else None, checkpoint=checkpoint, **keywords
        )
    columns = fits.table()
    del columns["sequence"]
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        paths = []
        for number, (name, fit) in enumerate(fits.items(), 1):
            # The number keeps apart names that a file system would take for one.
            words = re.findall(r"\w+", str(name)[:40]) if source.data.names is not None else []
            paths.append(folder / f"{'-'.join([str(number), *words])}.json")
            layout = source.layout.updated(covariates=fit.model.covariates)
            mk.save(fit.model, paths[-1], reading=reading.to_save(layout))
        columns["model"] = np.array(list(map(str, paths)), object)
    names = results.sequence_names(source, np.arange(len(fits)))
    summary = f"Fitted {len(fits):,} sequence(s)."
    results.write(results.join_columns(names, columns), output, {"n_sequences": len(fits)}, summary)
