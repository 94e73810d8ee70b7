"""Pictures of what a covariate does, with confidence bands if they are drawn from a fit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels, is_missing
from markovia.core.types import Array, Data, Floats
from markovia.data.arrays import as_array
from markovia.data.covariates import position_of
from markovia.emissions.composite.independent import Independent
from markovia.emissions.composite.mixture import Mixture
from markovia.emissions.composite.zero_inflated import ZeroInflated
from markovia.emissions.regression.base import FormulaFamily
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.learning.result import Fit
from markovia.learning.uncertainty import Uncertainty
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend, name_ticks
from markovia.plot.views import column_names, model_and_data
from markovia.regression.formula import Formula, described
from markovia.transitions.logit import LogitTransitions

N_POINTS = 60
Curves = Callable[[Any, Mapping[str, Any]], Floats]
"""(points, curves) from a model, at these values of the covariates."""


def transitions_against(
    model: Any,
    covariate: str,
    data: Data = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each transition to another state, over the range of a covariate.

    Args:
        model: a fit, or what `bootstrap` returns, gives bands; a model alone gives none.
        at: values of the other covariates, which are otherwise typical ones; and any list of
            values for this one, in place of its range in the data.
    """
    effect = _Effect(model, covariate, data, at, _logit(model).design)
    states, matrices = effect.hmm.states, _logit(model).at(effect.values)
    highest = (matrices.max(axis=0) * (1 - np.eye(len(states)))).ravel()
    kept = style.largest(highest, min(len(style.PALETTE), int(np.count_nonzero(highest))))
    names = [f"{states[cell // len(states)]} → {states[cell % len(states)]}" for cell in kept]

    def curves(hmm: Any, values: Mapping[str, Any]) -> Floats:
        return np.asarray(hmm.operator.at(values).reshape(len(matrices), -1)[:, kept])

    return effect.draw(ax, curves, names, level, "Transition probabilities", "probability")


def stationary_against(
    model: Any,
    covariate: str,
    data: Data = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each state's stationary probability, were the covariate to stay at each value.

    The arguments are those of `transitions_against`.
    """
    effect = _Effect(model, covariate, data, at, _logit(model).design)
    curves: Curves = lambda hmm, values: hmm.operator.stationary(values)  # noqa: E731
    title = "Stationary probabilities"
    return effect.draw(ax, curves, effect.hmm.states, level, title, "probability")


def means_against(
    model: Any,
    covariate: str,
    data: Data = None,
    *,
    column: Any = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each state's mean over the range of a covariate, as in `transitions_against`.

    `column` is by default the first that follows the covariate. For a family of symbols it names
    a symbol, by default the last, whose probability is drawn.
    """
    hmm = _hmm(model)
    columns = {
        name: place
        for name, place in _columns(hmm).items()
        if column is not None or covariate in _design(_family(hmm, place[0])).least_lags
    } or _columns(hmm)
    if not columns:
        raise ValueError("no mean of this model follows a covariate")
    names = list(columns)
    default = names[-1] if _family(hmm, columns[names[0]][0]).symbols else names[0]
    name = default if column is None else names[position_of(str(column), names, "column")]
    part, position = columns[name]
    effect = _Effect(model, covariate, data, at, _design(family := _family(hmm, part)))

    def curves(hmm: Any, values: Mapping[str, Any]) -> Floats:
        return np.asarray(np.atleast_3d(_means(_family(hmm, part), values))[..., position])

    caption = f"probability of {label(name)}" if family.symbols else label(name)
    return effect.draw(ax, curves, hmm.states, level, "The mean in each state", caption)


def _hmm(result: Any) -> HMM:
    if not isinstance(model := model_and_data(result)[0], HMM):
        raise ValueError("this picture is of a hidden Markov model with covariates")
    return model


def _logit(result: Any) -> LogitTransitions:
    if not isinstance(operator := _hmm(result).operator, LogitTransitions):
        hint = "; draw its rates' effect with plot.survival(fit, at=[...])" * operator.is_continuous
        raise ValueError(f"the transitions of this model are no logit in covariates{hint}")
    return operator


def _family(hmm: HMM, part: str) -> Any:
    return hmm.emissions.parts()[part] if part else hmm.emissions


def _design(family: Any) -> Any:
    """The formula of a family, or of the one inside it; None if it has none."""
    if isinstance(family, Mixture | ZeroInflated):
        return _design(next(iter(family.parts().values())))
    return family.design if isinstance(family, FormulaFamily) else None


def _means(family: Any, values: Mapping[str, Any]) -> Floats:
    """(points, states[, columns])"""
    if isinstance(family, ZeroInflated):
        return np.asarray(_means(family.family, values) * (1 - family.zeros))
    if isinstance(family, Mixture):
        inner = _means(family.components, values)
        by_component = inner.reshape(len(inner), *family.weights.shape, -1)
        return np.asarray((by_component * family.weights[..., None]).sum(axis=2))
    return np.asarray(family.at(values))


def _columns(hmm: HMM) -> dict[str, tuple[str, int]]:
    """The columns and symbols that follow covariates: each one's part, and its place in that."""
    family, names, columns = hmm.emissions, iter(column_names(hmm, None)), dict[str, Any]()
    parts: Any = family.parts() if isinstance(family, Independent) else {"": family}
    for key, part in parts.items():
        own = [next(names) for _ in range(part.n_columns)]
        if (design := _design(part)) and design.least_lags:
            columns |= {str(name): (key, at) for at, name in enumerate(part.symbols or own)}
    return columns


class _Effect:
    """The values of one covariate, with those at which the others are held."""

    def __init__(self, result: Any, covariate: str, data: Data, at: Any, design: Formula) -> None:
        self.result, (self.hmm, data) = (
            getattr(result, "best", result),
            model_and_data(result, data),
        )
        known = list(design.least_lags)
        self.name = known[position_of(covariate, known, "covariate")]
        self.held = {known[position_of(n, known, "covariate")]: x for n, x in (at or {}).items()}
        levels = (design.levels or {}).get(self.name)
        if self.name in self.held:
            self.points = as_array(np.ravel(self.held.pop(self.name)))
        elif levels is not None:
            self.points = levels.array
        elif data is not None and self.name in self.hmm.covariates:
            column = sequences_for(self.hmm, data).covariates[self.name]
            self.points = _range_of(column[~is_missing(column)])
        elif self.name in self.hmm.covariates or design.observed:
            raise ValueError(
                f"pass the data, or values to draw at, as in at={{{self.name!r}: [0, 1]}}"
            )
        else:
            raise UnknownNameError("covariate", covariate, self.hmm.covariates)
        self.is_categorical = levels is not None or self.points.dtype.kind in "OU"
        self.values = self.held | {self.name: self.points}
        self.others = {
            n: x for n, x in (design.typical or {}).items() if n != self.name
        } | self.held

    def draw(
        self,
        ax: Axes | None,
        curves: Curves,
        names: Sequence[Any],
        level: float,
        title: str,
        y: str,
    ) -> Axes:
        estimates, bands = curves(self.hmm, self.values), None
        uncertainty = self.result if isinstance(self.result, Uncertainty) else None
        with suppress(ValueError):  # A fit that has no standard errors is drawn without bands.
            uncertainty = self.result._sampling if isinstance(self.result, Fit) else uncertainty
        if uncertainty is not None:
            bands = uncertainty.interval_of(lambda hmm: curves(hmm, self.values), level)[2:]
            title += f", with {100 * level:.3g}% bands"
        ax, handles = get_axes(ax, (7, 3.8)), []
        for index, colour in enumerate(colours(len(names))):
            look: dict[str, Any] = {"color": colour, "marker": style.marker(index), "markersize": 5}
            if self.is_categorical:
                x = np.arange(len(self.points)) + 0.4 * ((index + 0.5) / len(names) - 0.5)
                look["linestyle"] = ""
            else:
                x, look["markevery"] = self.points, 1 + len(self.points) // 8
            handles += ax.plot(x, estimates[:, index], **look)
            if bands is not None:
                draw: Any = ax.vlines if self.is_categorical else ax.fill_between
                faint = {} if self.is_categorical else {"alpha": 0.18, "linewidth": 0}
                draw(x, bands[0][:, index], bands[1][:, index], color=colour, **faint)
        if self.is_categorical:
            name_ticks(ax.xaxis, self.points.tolist(), 70)
            ax.set_xlim(-0.5, len(self.points) - 0.5)
        if y.startswith("probability"):
            ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
        legend(ax, handles, names)
        held = f"  (at {label(described(self.others), 60)})" if self.others else ""
        return add_labels(ax, title, label(self.name) + held, y)


def _range_of(column: Array) -> Array:
    """Evenly spaced values; or the distinct ones, if they are few, as the codes of levels are."""
    distinct = Labels.seen_in(column)
    if column.dtype.kind in "OU" or len(distinct) <= N_POINTS:
        return distinct.array
    return np.linspace(column.min(), column.max(), N_POINTS)
