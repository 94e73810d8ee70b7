"""Model selection: the number of states, by an information criterion or by cross-validation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.errors import UnknownNameError, listing
from markovia.core.frames import Tabulated
from markovia.core.notes import option
from markovia.core.types import Data, Floats
from markovia.data import Sequences
from markovia.inference.sources import Source
from markovia.learning import diagnostics
from markovia.learning.em.checkpointing import checkpointing
from markovia.learning.fitting import FitOptions, fitting
from markovia.learning.initialisation.lockstep import side_by_side
from markovia.learning.reading import sequences_to_fit
from markovia.learning.result import ESTIMATED_BY, Fit
from markovia.learning.specification import MAX_STATES
from markovia.out_of_core.chunks import Chunks
from markovia.out_of_core.source import source_for

CRITERIA = {"bic": "BIC", "aic": "AIC", "icl": "ICL", "held_out": "held-out log-likelihood"}
FOLDS = 5
CUTS = (3 / 6, 4 / 6, 5 / 6, 1)
"""Where each sequence is cut, if too few to fold. Each slice is predicted from its past."""


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Tabulated):
    """Fits with different numbers of states, side by side.

    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> selection = mk.select(counts, [1, 2], "poisson")
    >>> selection.n_states, selection.best is selection.fits[2]
    (2, True)
    """

    fits: dict[int, Fit]
    """By number of states, ascending."""
    criteria: dict[str, Floats]
    """A value for each fit. Lower is better, except for "held_out", a log-likelihood."""
    criterion: str
    n_states: int
    """The best by `criterion`. A fit with a collapsed state loses to any without."""

    @property
    def best(self) -> Fit:
        return self.fits[self.n_states]

    def _table(self) -> Table:
        rows = zip(self.fits.values(), *self.criteria.values(), strict=True)
        cells = [[fit.n_parameters, fit.log_likelihood, *values] for fit, *values in rows]
        headings = "n_parameters", "log_likelihood", *self.criteria
        return Table("", list(self.fits), headings, cells, "n_states")

    def _sections(self) -> list[str | Table]:
        headings = "parameters", "log-likelihood", *map(CRITERIA.get, self.criteria)
        cells = self._table().cells
        lines = [f"The best by {CRITERIA[self.criterion]} has {self.n_states} state(s)."]
        lines.append(ESTIMATED_BY[self.best.prior])
        if self.n_states == max(self.fits):
            lines.append("That is the most that were tried; more may do better.")
        if collapsed := [count for count, fit in self.fits.items() if fit.collapsed_states]:
            lines.append(f"A state collapsed in the fit(s) with {listing(collapsed)} states.")
        return [Table("", list(self.fits), headings, cells, "states", True), "\n".join(lines)]

    def __repr__(self) -> str:
        return f"Selection(n_states={self.n_states}, criterion={self.criterion!r})"


@progress.shown("Choosing the number of states")
def select(
    data: Data,
    n_states: Iterable[int],
    emissions: Any = None,
    *,
    criterion: str | None = None,
    held_out: Data = None,
    **options: Any,
) -> Selection:
    """Fit each number of states, and compare the fits. `options` are those of `fit`.

    Args:
        criterion: "bic", "aic", "icl" or "held_out"; by default BIC, unless `held_out` is given.
        held_out: other data to score. Without it, "held_out" cross-validates: over whole
            sequences if there are five or more, or else by predicting the second half of each.
            A symbol that a fit never saw is scored as rare.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 6
    >>> select(counts, range(1, 4), "poisson").n_states
    2
    """
    if not isinstance(n_states, Iterable):
        raise ValueError("n_states lists the numbers of states to compare, as in range(1, 6)")
    counts = sorted({whole_number(count, "n_states", 1, MAX_STATES) for count in n_states})
    if not counts:
        raise ValueError("n_states is empty")
    if criterion is None:
        criterion = "bic" if held_out is None else "held_out"
    if (criterion := str(criterion).lower().replace("-", "_")) not in CRITERIA:
        raise UnknownNameError("criterion", criterion, CRITERIA)
    validates = criterion == "held_out" and held_out is None
    if isinstance(data, Chunks):
        data = source_for(data, options.get("client"))
    if not isinstance(data, Source):
        data = sequences_to_fit(
            data, None, emissions, options.get("transitions"), options.get("start")
        )
    elif validates:
        raise ValueError(f"cross-validation needs data in memory; use {option('held_out')}")
    folds = list(_folds(data)) if validates else []

    def fitted(training: list[Any], count: int) -> list[Fit]:
        progress.report(f"Fitting {count} state(s)")
        chosen = common._replace(n_states=count)
        with checkpointing(chosen.checkpoint):
            return side_by_side(fitting(each, chosen) for each in training)

    def cross_validated(count: int) -> float:
        total, trainings = 0.0, [training for training, _, _ in folds]
        for trained, (training, test, overlaps) in zip(
            fitted(trainings, count), folds, strict=True
        ):
            total += _score(trained, test) - (_score(trained, training) if overlaps else 0)
        return total

    common = FitOptions.of(None, emissions, **options)
    fits = {count: fitted([data], count)[0] for count in counts}
    aic, bic, icl = np.array([(each.aic, each.bic, each.icl) for each in fits.values()]).T
    criteria = {"aic": aic, "bic": bic, "icl": icl}
    if validates:
        criteria["held_out"] = np.array(list(map(cross_validated, counts)))
    elif held_out is not None:
        criteria["held_out"] = np.array([_score(result, held_out) for result in fits.values()])
    losses = criteria[criterion] * (-1 if criterion == "held_out" else 1)
    if (losses == np.inf).all():
        raise ValueError(
            "every fit finds the held-out data impossible; "
            f"{option('prior', 'auto')} leaves room for what was never seen, unless it is forbidden"
        )
    has_collapsed = [bool(result.collapsed_states) for result in fits.values()]
    best = counts[np.lexsort((losses, has_collapsed))[0]]
    diagnostics.issue(fits[best].warnings)
    return Selection(fits, criteria, criterion, best)


def _score(trained: Fit, data: Data) -> float:
    return trained.model.log_likelihood(data, unknown="rare")


def _folds(data: Sequences) -> Iterator[tuple[Sequences, Sequences, bool]]:
    """Training data, test data, and whether the test data begins with the training data."""
    starts, stops = data.offsets[:-1], data.offsets[1:]
    if data.n_sequences >= FOLDS:
        for fold in range(FOLDS):
            out = np.arange(data.n_sequences) % FOLDS == fold
            yield data.slice(starts[~out], stops[~out]), data.slice(starts[out], stops[out]), False
        return
    if data.lengths.max() < 12:
        raise ValueError("the data is too short to hold any of it out")
    ends = (starts + np.ceil(data.lengths * cut).astype(np.int64) for cut in CUTS)
    for training, test in pairwise(data.slice(starts, end) for end in ends):
        yield training, test, True
