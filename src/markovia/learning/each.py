"""`fit_each`: a model for every sequence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.display import Displayed, Table
from markovia.core.errors import ObservationError, listing, plain
from markovia.core.frames import data_frame
from markovia.core.types import Array, Data, Label
from markovia.inference.sources import Source
from markovia.learning import diagnostics
from markovia.learning.em.checkpointing import Interrupted, checkpointing
from markovia.learning.entries import entry_names, labelled_axes
from markovia.learning.fitting import FitOptions, fitting
from markovia.learning.initialisation.lockstep import Tasks, side_by_side
from markovia.learning.label_switching import StateOrderError
from markovia.learning.reading import sequences_to_fit
from markovia.learning.result import Fit
from markovia.out_of_core.chunks import Chunks

MAX_TOGETHER, MAX_STEPS_TOGETHER = 64, 20_000
"""The fits that go side by side, and the steps of their data."""
_SUMMARY = ("n_observations", "log_likelihood", "aic", "bic", "converged")


class Fits(Displayed, dict[Label, Fit]):
    """A `Fit` for each sequence, by its name or else its position. It prints as `table`.

    >>> import markovia as mk
    >>> fits = mk.fit_each([[3, 5, 4], [9, 11]], 1, "poisson", prior=None)
    >>> fits.table()["emissions.rates[0]"]
    array([ 4., 10.])
    """

    def __init__(self, fits: Mapping[Label, Fit]) -> None:
        super().__init__(fits)

    def table(self) -> dict[str, Array]:
        """Columns with a row for each sequence: its name, its scores, and every parameter.

        A parameter that a model lacks, such as that of a symbol which it never saw, is NaN.
        """
        columns = {"sequence": np.fromiter(self, object, len(self))}
        columns |= {
            name: np.array([getattr(fit, name) for fit in self.values()]) for name in _SUMMARY
        }
        for row, fit in enumerate(self.values()):
            axes = labelled_axes(fit.model)
            for name, values in fit.model.parameters().items():
                for entry, value in zip(entry_names(name, axes[name]), values.flat, strict=True):
                    if entry not in columns:
                        columns[entry] = np.full(len(self), np.nan)
                    columns[entry][row] = value
        return columns

    def to_frame(self) -> Any:
        """`table` as a pandas frame, with the sequences for its index."""
        table = self.table()
        return data_frame(table, {"sequence": table.pop("sequence").tolist()})

    def _sections(self) -> list[str | Table]:
        names, *columns = (table := self.table()).values()
        cells = list(zip(*(column.tolist() for column in columns), strict=True))
        return [Table("", names.tolist(), list(table)[1:], cells, "sequence")]

    def __repr__(self) -> str:
        return f"Fits({len(self):,} sequence(s))"


@progress.shown("Fitting each sequence")
def fit_each(
    data: Data, n_states: int | None = None, emissions: Any = None, **options: Any
) -> Fits:
    """Fit a model to each sequence, as `fit` would to that one alone. `options` are those of `fit`.

    On short sequences it is several times faster than a loop, since their searches share each E
    step and M step. Each kind of warning is issued once, with the sequences that it concerns.

    >>> import markovia as mk
    >>> table = {"site": list("aaabb"), "count": [3, 5, 4, 9, 11]}
    >>> fits = fit_each(mk.Sequences.from_table(table, by="site"), 1, "poisson", prior=None)
    >>> fits["b"].model.emissions.rates
    array([10.])
    """
    chosen = FitOptions.of(n_states, emissions, **options)
    if isinstance(data, Source | Chunks):
        raise ValueError("a model for each sequence needs the data in memory; use read, not scan")
    data = sequences_to_fit(data, chosen.initial, emissions, chosen.transitions, chosen.start)
    names = range(data.n_sequences) if data.names is None else list(map(plain, data.names))
    if len(set(names)) < len(names):
        raise ValueError("two sequences have the same name, and each fit goes by its name")
    # A weight says how much a sequence counts beside others.
    unweighted, results = data.replace(weights=None), dict[int, Fit]()

    def named(at: int) -> Tasks[Fit]:
        first = int(data.offsets[at])
        try:
            return (yield from fitting(unweighted.slice(first, data.offsets[at + 1]), chosen))
        except ObservationError as error:
            raise error.at(first + error.step, data.place(first + error.step)) from None
        except StateOrderError as error:
            error.advice = f"in sequence {names[at]!r}, {error.advice}"
            raise
        except ValueError as error:
            raise ValueError(f"sequence {names[at]!r}: {error}") from None

    try:
        with checkpointing(chosen.checkpoint):
            for batch in batches(data.lengths):
                progress.report(f"Fitted {len(results):,} sequences", len(results), len(names))
                results |= zip(batch, side_by_side(map(named, batch)), strict=True)
    except Interrupted:  # The best model of one sequence is no result.
        raise KeyboardInterrupt from None
    fits = Fits({name: results[at] for at, name in enumerate(names)})
    diagnostics.issue(_summarised_warnings(fits))
    return fits


def batches(lengths: Sequence[int] | Array) -> Iterator[list[int]]:
    """The positions of data sets, in batches of like length."""
    batch: list[int] = []
    for at in np.argsort(lengths, kind="stable").tolist():
        if len(batch) >= max(min(MAX_TOGETHER, MAX_STEPS_TOGETHER // lengths[at]), 1):
            yield batch
            batch = []
        batch.append(at)
    yield batch


def _summarised_warnings(fits: Fits) -> Iterator[diagnostics.FitWarning]:
    by_kind: dict[type[diagnostics.FitWarning], dict[Label, Warning]] = {}
    for name, fit in fits.items():
        for warning in fit.warnings:
            by_kind.setdefault(type(warning), {}).setdefault(name, warning)
    for kind, by_name in by_kind.items():
        which = f"{len(by_name):,} sequence(s), {listing(by_name)}"
        yield kind(
            f"The fits of {which}, need checking. In the first: {next(iter(by_name.values()))}"
        )
