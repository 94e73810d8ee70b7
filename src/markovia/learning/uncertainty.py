"""`Uncertainty`: the sampling distribution of a fit's parameters, and of any function of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from markovia.core.checks import tail_probability
from markovia.core.display import Displayed, Table, probability_text
from markovia.core.domains import Covariance, Simplex, Unit
from markovia.core.frames import data_frame
from markovia.core.parameters import COLUMN, STATE, unflattened
from markovia.core.types import Array, Floats, Ints
from markovia.hmm.model import HMM
from markovia.learning.em.m_step import EMProblem
from markovia.learning.entries import TERM, Axis, entry_name, labelled_axes
from markovia.learning.observed_information import NormalApproximation

COEFFICIENTS = ("intercepts", "slopes", "lag_slopes", "means")
"""The parameters for which 0 is a value worth testing."""
NUMBERS = ("estimate", "standard_error", "lower", "upper", "p_value")
MIN_P_VALUE = 1e-4
"""A smaller one is printed only as that."""


class Estimate(NamedTuple):
    """A function of the parameters, with its uncertainty. Each has the shape of its value."""

    estimate: Any
    standard_error: Any
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Displayed):
    """Standard errors and intervals, under the names of `model.parameters()` and in their shapes.

    A fixed or forbidden entry has an error of 0. NaN marks one that the method cannot estimate.

    >>> import markovia as mk
    >>> uncertainty = mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson"))
    >>> uncertainty.errors["emissions.rates"].round(2)
    array([1.])
    """

    model: HMM
    errors: dict[str, Floats]
    lower: dict[str, Floats]
    upper: dict[str, Floats]
    level: float
    notes: tuple[str, ...]
    _problem: EMProblem
    _distribution: NormalApproximation | Floats | None
    """That of the observed information; or the bootstrap's refits, each `flattened`."""

    @property
    def estimates(self) -> dict[str, Floats]:
        return self.model.parameters()

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """(draws, ...) of each parameter: the bootstrap's refits, or 2,000 from the normal law.

        >>> import markovia as mk
        >>> mk.bootstrap(mk.fit([3, 5, 4, 4], 1, "poisson"), 200).draws["emissions.rates"].shape
        (200, 1)
        """
        rows = self._defined if isinstance(self._defined, np.ndarray) else self._defined.draws()
        ends = np.cumsum([values.size for values in self.estimates.values()])
        pairs = zip(self.estimates.items(), np.hsplit(rows, ends[:-1]), strict=True)
        return {name: own.reshape(-1, *values.shape) for (name, values), own in pairs}

    def covariance(self) -> Any:
        """The covariance matrix of the estimates, as a pandas frame in the order of `to_frame`.

        >>> import markovia as mk
        >>> mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson")).covariance().round(2)
                            emissions.rates[0]
        emissions.rates[0]                 1.0
        """
        table, defined = self.table(), self._defined
        if isinstance(defined, np.ndarray):
            factor = (defined - defined.mean(axis=0)).T / (len(defined) - 1) ** 0.5
        else:
            factor = defined.factor
        factor = factor[self._entries["position"]] + 0 * table["standard_error"][:, None]
        names = self._entries["name"]
        return data_frame(dict(zip(names, factor @ factor.T, strict=True)), {"": names})

    def interval_of(self, function: Callable[[HMM], Any], level: float | None = None) -> Estimate:
        """Of any number or array that follows from a model, by its percentiles over the `draws`.

        Without the bootstrap this is the method of Krinsky and Robb (1986). It holds any
        probability of 0 or 1 there, and gives NaN for what the data does not determine.

        >>> import markovia as mk
        >>> uncertainty = mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson", prior=None))
        >>> np.round(uncertainty.interval_of(lambda model: 1 / model.emissions.rates[0]), 1)
        array([0.2, 0.1, 0.2, 0.4])
        """
        tail = tail_probability(self.level if level is None else level)
        estimate = np.asarray(function(self.model), np.float64)
        values = np.array([function(model) for model in self._models], np.float64)
        error = values.std(axis=0, ddof=1)
        ends = np.quantile(values, (tail, 1 - tail), axis=0, method="inverted_cdf")
        is_known = np.ones(estimate.shape, bool)
        for row in () if isinstance(self._defined, np.ndarray) else self._defined.undetermined():
            is_known &= np.abs(function(self._model_at(row)) - estimate) <= 0.01 * error
        return Estimate(estimate[()], *(np.where(is_known, x, np.nan)[()] for x in (error, *ends)))

    @property
    def _defined(self) -> NormalApproximation | Floats:
        if self._distribution is None:
            raise ValueError(self.notes[0])
        return self._distribution

    @cached_property
    def _models(self) -> list[HMM]:
        rows = np.hstack([own.reshape(len(own), -1) for own in self.draws.values()])
        return list(map(self._model_at, rows))

    def _model_at(self, row: Floats) -> HMM:
        return self.model.with_parameters(unflattened(self.model, row))

    @cached_property
    def _entries(self) -> dict[str, Array]:
        fields = "position", "name", "is_probability", "parameter", STATE, COLUMN, TERM
        columns = zip(*_listed_entries(self.model, self._problem), strict=True)
        return {name: np.array(column) for name, column in zip(fields, columns, strict=False)}

    def table(self) -> dict[str, Array]:
        """The columns of `to_frame`, after those of its index."""
        from scipy.special import ndtr

        entries = self._entries
        named = self.estimates, self.errors, self.lower, self.upper
        cells = [np.concatenate([*each.values()], axis=None)[entries["position"]] for each in named]
        is_tested = [name.rpartition(".")[2] in COEFFICIENTS for name in entries["parameter"]]
        errors = np.where(np.array(is_tested) & (cells[1] > 0), cells[1], np.nan)
        cells.append(2 * ndtr(-np.abs(cells[0]) / errors))
        labels = {name: entries[name] for name in ("parameter", STATE, COLUMN, TERM)}
        return labels | dict(zip(NUMBERS, cells, strict=True))

    def to_frame(self) -> Any:
        """A pandas frame with a row for each entry, by parameter, state, column and term.

        Its columns are estimate, standard_error, lower, upper and p_value. That is of a Wald test
        of 0, for coefficients and means. A shared entry has one row, whose state is "all".

        >>> import markovia as mk
        >>> frame = mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson")).to_frame()
        >>> frame.loc["emissions.rates"].standard_error.round(2).tolist()
        [1.0]
        """
        table = self.table()
        return data_frame({name: table.pop(name) for name in NUMBERS}, table)

    def _sections(self) -> list[str | Table]:
        table, tail = self.table(), 50 * (1 - self.level)
        cells = np.column_stack([table[name] for name in NUMBERS]).astype(object)
        for row in np.flatnonzero(self._entries["is_probability"]):
            cells[row] = list(map(probability_text, cells[row]))
        cells[:, -1] = [p_value_text(p) for p in table["p_value"]]
        cells[np.isnan(table["standard_error"]), 1:] = None
        cells[table["standard_error"] == 0, 1:] = "fixed", None, None, None
        headings = ["estimate", "standard error", f"{tail:.3g}%", f"{100 - tail:.4g}%"]
        headings += ["p-value"] * bool((table["p_value"] >= 0).any())
        return [Table("", self._entries["name"].tolist(), headings, cells, whole=True), *self.notes]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(errors={self.errors!r}, level={self.level})"


def p_value_text(p_value: float) -> str | None:
    if np.isnan(p_value):
        return None
    return f"<{MIN_P_VALUE}" if p_value < MIN_P_VALUE else f"{p_value:.2g}"


def _listed_entries(model: HMM, problem: EMProblem) -> Iterator[tuple[Any, ...]]:
    """Those worth a row: not a reference, a forbidden transition, a certainty or a repeat."""
    template, domains, first = problem.template.parameters(), model._all_domains(), 0
    for name, axes in labelled_axes(model).items():
        domain, values = domains[name], template[name]
        is_listed = np.array(domain.learnable(values))
        if isinstance(domain, Covariance):
            is_listed = np.tril(is_listed)
        elif isinstance(domain, Simplex):
            is_listed &= is_listed.sum(axis=-1, keepdims=True) > 1
        places = list(product(*(axis.labels for axis in axes)))
        for at in np.flatnonzero(is_listed).tolist():
            labels = list(places[at])
            if name in problem.ties and _is_shared(problem.ties[name], at, axes, model.n_states):
                if problem.ties[name].flat[at] != at:
                    continue
                labels[0] = "all"
            by_kind = [
                separator.join(x for x, axis in zip(labels, axes, strict=True) if axis.kind == kind)
                for kind, separator in ((STATE, " → "), (COLUMN, ", "), (TERM, ", "))
            ]
            is_probability = isinstance(domain, Simplex | Unit)
            entry = entry_name(name, labels)
            yield first + at, entry, is_probability, name, by_kind[0] or "all", *by_kind[1:]
        first += values.size


def _is_shared(firsts: Ints, at: int, axes: list[Axis], n_states: int) -> bool:
    """Whether an entry is tied to the same one in every state."""
    by_state = firsts.reshape(len(firsts), -1)[:, at % firsts[0].size]
    return axes[0].kind == STATE and len(by_state) == n_states and not np.ptp(by_state)
