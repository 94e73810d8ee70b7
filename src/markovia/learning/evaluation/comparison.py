"""A table of fits to the same data, with likelihood-ratio tests between them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.display import Table
from markovia.core.frames import Tabulated
from markovia.core.labels import is_missing
from markovia.core.types import Label, Seed
from markovia.data import Sequences
from markovia.data.sequences import sequence_weights
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import MemorySource
from markovia.learning.each import batches
from markovia.learning.evaluation.nesting import is_nested
from markovia.learning.evaluation.selection import Selection
from markovia.learning.evaluation.uncertainty import simulated, unweighted
from markovia.learning.fitting import fitting
from markovia.learning.initialisation.lockstep import Tasks, side_by_side
from markovia.learning.label_switching import StateOrderError
from markovia.learning.result import Fit
from markovia.learning.uncertainty import p_value_text

_FIELDS = ("n_parameters", "log_likelihood", "aic", "bic")


class RatioTest(NamedTuple):
    """A likelihood-ratio test of a smaller model. A small p-value rejects that one."""

    against: Label
    statistic: float
    """Twice the gain in log-likelihood."""
    degrees_of_freedom: int | None
    """Of the chi-square distribution; None if the p-value is from the bootstrap."""
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabulated):
    """What `compare` returns, which has an example. It prints as the table of `to_frame`."""

    fits: dict[Label, Fit]
    tests: dict[Label, RatioTest]
    """For each fit that has a smaller one to be tested against."""

    def _table(self) -> Table:
        cells = [
            [fit.model.n_states, *attrgetter(*_FIELDS)(fit), *self.tests.get(name, [None] * 4)]
            for name, fit in self.fits.items()
        ]
        return Table("", list(self.fits), ("n_states", *_FIELDS, *RatioTest._fields), cells, "fit")

    def table(self) -> dict[str, Any]:
        """The columns of `to_frame`, after the names of the fits."""
        table = self._table()
        return {"fit": table.row_labels} | dict(
            zip(table.column_labels, zip(*table.cells, strict=True), strict=True)
        )

    def _sections(self) -> list[str | Table]:
        headings = ["states", "parameters", "log-likelihood", "AIC", "BIC"]
        headings += ["against", "LR statistic", "df", "p-value"] * bool(self.tests)
        cells = [
            [*row[:-1], (row[-1] is not None and p_value_text(row[-1])) or None]
            for row in self._table().cells
        ]
        lines = [f"The best by BIC is {min(self.fits, key=lambda name: self.fits[name].bic)}."]
        for name, test in self.tests.items():
            if self.fits[name].log_likelihood < self.fits[test.against].log_likelihood - 0.5:
                lines.append(f"The fit {name} is below one nested in it, so is a local optimum.")
        if any(test.degrees_of_freedom is None for test in self.tests.values()):
            lines.append("A p-value with no degrees of freedom (df) is from the bootstrap.")
        elif len({fit.model.n_states for fit in self.fits.values()}) > 1:
            lines.append("Between numbers of states, only a test by the bootstrap is valid.")
        return [Table("", list(self.fits), headings, cells, "fit", True), "\n".join(lines)]

    def __repr__(self) -> str:
        return f"Comparison({list(self.fits)}, tests={self.tests})"


@progress.shown("Comparing fits")
def compare(
    fits: Mapping[Any, Fit] | Iterable[Fit] | Selection, bootstrap: int = 0, seed: Seed = 0
) -> Comparison:
    """Fits to the same data side by side, each tested against the largest that is nested in it.

    That test is by the chi-square distribution, which fails between numbers of states. For those,
    `bootstrap` simulates so many data sets from the fit with fewer states, and fits both models to
    each (McLachlan, 1987). With 99, the least p-value is 0.01.

    >>> import markovia as mk
    >>> doses = {"count": [1, 0, 2, 4, 3, 9, 7, 12], "dose": [0, 0, 1, 1, 2, 2, 3, 3]}
    >>> fits = mk.fit(doses["count"], 1, "poisson"), mk.fit(doses, 1, "poisson ~ dose")
    >>> test = compare(fits).tests[1]
    >>> test.against, test.degrees_of_freedom, test.p_value < 0.001
    (0, 1, True)
    """
    given: Any = fits.fits if isinstance(fits, Selection) else fits
    given = given if isinstance(given, Iterable) else ()
    named: dict[Label, Fit] = dict(given if isinstance(given, Mapping) else enumerate(given))
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise ValueError("compare takes the results of fit: a list of them, or a dict by name")
    whole_number(bootstrap, "bootstrap", 0, 100_000)
    _require_same_data(named)
    tests, rng = {}, generator(seed)
    for name, fit in named.items():
        nested = [other for other in named if is_nested(named[other], fit)]
        fewer = [other for other in named if named[other].model.n_states < fit.model.n_states]
        if candidates := nested or (fewer if bootstrap else []):
            against = max(
                candidates, key=lambda n: (named[n].model.n_states, named[n].n_parameters)
            )
            small = named[against]
            statistic = max(2 * (fit.log_likelihood - small.log_likelihood), 0)
            if nested:
                from scipy.special import chdtrc

                degrees = fit.n_parameters - small.n_parameters
                tests[name] = RatioTest(
                    against, statistic, degrees, float(chdtrc(degrees, statistic))
                )
            else:
                p_value = _bootstrap_p_value(small, fit, statistic, bootstrap, rng)
                tests[name] = RatioTest(against, statistic, None, p_value)
    return Comparison(named, tests)


def _require_same_data(fits: dict[Label, Fit]) -> None:
    (first_name, first), *others = ((name, _explained(fit)) for name, fit in fits.items())
    for name, own in others:
        for what in (what for what in own if not np.array_equal(own[what], first[what])):
            raise ValueError(
                f"the likelihoods of the fits {first_name!r} and {name!r} cannot be compared: "
                f"they differ in {what}"
            )


def _explained(fit: Fit) -> dict[str, Any]:
    """All that two likelihoods must be of."""
    data, family = fit._source.covering_sample(), fit.model.emissions
    encoded, known = EncodedData(fit.model, data), data.known_states
    left_out = family.missing_rows(encoded.values_at(np.arange(encoded.data.n_steps)))
    marks = sorted(map(str, getattr(fit.model.operator, "marks", None) or ()))
    steps = "the steps that they explain, since one that lacks a lag or a covariate is left out"
    return {
        "their data": np.where(is_missing(data.values), 0, data.values).ravel(),
        "their sequences": data.offsets,
        "their weights": sequence_weights(data),
        "their known states": () if known is None else np.flatnonzero(~is_missing(known)),
        "that one is a density, and the other a probability": family.discrete,
        "their exactly timed states, whose entries are densities in the unit of time": (
            f"{marks} {getattr(fit, 'unit', '')}" if marks else ""
        ),
        steps: np.append(encoded.for_given_rows(left_out), round(fit.n_observations, 6)),
    }


def _bootstrap_p_value(
    small: Fit, large: Fit, statistic: float, count: int, rng: np.random.Generator
) -> float:
    """A pair of refits in which a state collapsed is left out, since its ratio has no bound."""
    if not all(isinstance(fit._source, MemorySource) for fit in (small, large)):
        raise ValueError("the bootstrap needs data in memory")
    if small._options is None or large._options is None:
        raise ValueError("a bootstrap test repeats the fits, which must have come from fit()")
    real = [unweighted(fit._source.covering_sample()) for fit in (small, large)]

    def refitted(fit: Fit, own: Sequences, drawn: Sequences) -> Tasks[Fit]:
        data = own.replace(values=drawn.values, known_states=drawn.known_states)
        options: Any = fit._options
        try:
            return (yield from fitting(data, options._replace(order_by=None)))
        except StateOrderError as error:
            return error.fit

    ratios: list[float] = []
    for batch in batches(np.full(count, real[0].n_steps)):
        progress.report(f"Refitted {batch[0]:,} samples", batch[0], count)
        samples = [simulated(small.model, real[0], rng) for _ in batch]
        smaller, larger = (
            side_by_side(refitted(fit, own, drawn) for drawn in samples)
            for fit, own in zip((small, large), real, strict=True)
        )
        ratios += [
            2 * (more.log_likelihood - fewer.log_likelihood)
            for fewer, more in zip(smaller, larger, strict=True)
            if not (fewer.collapsed_states or more.collapsed_states)
        ]
    if len(ratios) < count / 2:
        raise ValueError("a state collapsed in most of the refits; try fewer states")
    return (1 + sum(ratio >= statistic - 1e-6 for ratio in ratios)) / (1 + len(ratios))
