"""What tells fitted states apart: the caller's `order_by`, or a plain rise in their means."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from markovia import engine
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import option
from markovia.core.parameters import Parametric
from markovia.core.types import Floats, Ints
from markovia.data.tables.table import matching
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData, observed_among
from markovia.inference.sources import Source
from markovia.learning.initialisation.outliers import worst_explained
from markovia.learning.result import Fit

MAX_CELLS = 1 << 22
"""Rows times states, from which the states' means and variances are found."""
APART, FAR_APART = 0.5, 3.0
"""The standard deviations between two means that tell states apart; that do so whatever else."""
MOMENTS = ("mean", "variance")


class StateOrderError(ValueError):
    """Names were given, and it is not plain which state each belongs to.

    `fit` is the finished fit, with its states numbered, so no work is lost.

    >>> import markovia as mk
    >>> returns = [0.1, -0.1, 0.2, -0.2] * 10 + [3.0, -3.0, 2.0, -2.0] * 10
    >>> try:
    ...     mk.fit(returns, states=["calm", "turbulent"])
    ... except StateOrderError as error:
    ...     error.fit.model.states
    (0, 1)
    """

    def __init__(self, fit: Fit, names: Sequence[Any]) -> None:
        super().__init__(fit, names)
        self.fit, model = fit, fit.model
        self.table = "\n\n".join(map(str, model.emissions.tables(model.states, model.columns)))
        choices = _choices(model)
        self.advice = (
            f"it is not plain which state is which of {listing(names)}; say what rises from the "
            f"first name to the last, with {option('order_by')} and one of {listing(choices)}, or "
            f"what falls, as in {option('order_by', f'-{choices[0]}')}"
        )

    def __str__(self) -> str:
        return f"{self.advice}\n\n{self.table}"


class Key(NamedTuple):
    """An `order_by` that has been understood. The default is the mean of the first column."""

    moment: int = 0
    """A position in `MOMENTS`."""
    column: int = 0
    symbol: str | None = None
    sign: int = 1

    def of(self, model: HMM, moments: Floats) -> Floats:
        """(states,) what is to rise."""
        if self.symbol is not None:
            return self.sign * _by_symbol(model.emissions)[self.symbol]
        return self.sign * moments[self.moment, :, self.column]


def _by_symbol(family: Parametric) -> dict[str, Floats]:
    """(states,) the probability of each symbol, of any column."""
    if isinstance(family, Categorical):
        return dict(zip(map(str, family.symbols), family.probabilities.T, strict=True))
    return {n: each for part in family.parts().values() for n, each in _by_symbol(part).items()}


def _columns(model: HMM) -> list[str]:
    """Their names, or else their positions in the caller's data."""
    positions = range(model.emissions.n_columns + len(model.left_out or ()))
    return list(model.columns or map(str, observed_among(model, positions)))


def _choices(model: HMM) -> list[str]:
    has_columns = model.emissions.n_columns > 1
    numeric = [*MOMENTS, *_columns(model) * has_columns]
    return [*numeric * (not isinstance(model.emissions, Categorical)), *_by_symbol(model.emissions)]


def sort_key(order_by: Any, model: HMM) -> Key:
    """From "variance", "pressure", "variance(pressure)" or a symbol; with "-" or "descending"."""
    family, text, sign = model.emissions, str(order_by).strip(), 1
    if has_fixed_states(family):
        raise ValueError("order_by has no meaning with log densities, whose columns are the states")
    symbols, columns = _by_symbol(family), _columns(model)
    if text not in (*symbols, *columns):
        if text.startswith("-"):
            text, sign = text[1:].strip(), -1
        elif way := re.fullmatch(r"(?i)(?:(.*?)[ ,]+)?(desc|asc)(?:ending)?", text):
            text, sign = way[1] or "mean", -1 if way[2].lower() == "desc" else 1
    if text in symbols:
        return Key(symbol=text, sign=sign)
    moment, name = 0, text
    spelled = re.fullmatch(r"(?i)(mean|variance)s?(?:\s*\((.+)\))?", text)
    if spelled and text not in columns:
        moment, name = MOMENTS.index(spelled[1].lower()), spelled[2] or columns[0]
    if len(places := matching(name, columns)) != 1:
        raise UnknownNameError("choice for order_by", name, _choices(model))
    blank, alike = np.full((1, family.width), np.nan), np.ones((1, model.n_states))
    if np.isnan(family.mean_and_variance(blank, alike)[0, 0, places[0]]):
        raise ValueError(
            "symbols that are not numbers have no mean or variance; "
            f"order by the probability of one of {listing(symbols)}"
        )
    if moment and family.shared():
        raise ValueError("these states share one variance, so it cannot put them in order")
    return Key(moment, places[0], None, sign)


def state_moments(model: HMM, source: Source) -> Floats:
    """(2, states, columns) the mean and the variance of each state's observations."""
    data, steps, rng = source.survey(), MAX_CELLS // model.n_states, np.random.default_rng(0)
    if source.sample(steps, rng) is not None:
        data = source.sample(steps, rng, including=worst_explained(source, model)) or data
        # A stretch from the middle of a sequence may begin in any state.
        model = model.replace(start=np.full(model.n_states, 1 / model.n_states))
    observed = EncodedData(model, data)
    weights = engine.posterior(observed.trellis(model))
    if data.weights is not None:
        weights *= np.repeat(data.weights, data.lengths)[:, None]
    return model.emissions.mean_and_variance(observed.values_at(np.arange(len(weights))), weights)


def rises_plainly(model: HMM, moments: Floats, classes: Ints) -> bool:
    """Whether the first column's mean rises plainly from each state to the next of its class."""
    order, family = classes.argsort(kind="stable"), model.emissions
    are_alike = np.diff(classes[order]) == 0
    # The codes of three or more symbols are not sizes, even if they are numbers.
    if not are_alike.any() or len(symbols := _by_symbol(family)) > 2:
        return not are_alike.any()
    means, variances = moments[0, order], np.maximum(moments[1, order], 1e-300)
    rises = (np.diff(means, axis=0) / np.sqrt((variances[1:] + variances[:-1]) / 2))[are_alike]
    first, falls = rises[:, 0], (-rises).max(axis=1)
    # Where a column has one parameter, its variance follows from its mean.
    n_parameters = sum(each.size for each in family.parameters().values()) - bool(symbols) * len(
        order
    )
    has_spreads = n_parameters > means.size or bool(family.shared())
    is_plain = first > (APART if has_spreads or family.n_columns > 1 else 0)
    is_plain &= falls < np.minimum(first / 2, 2 * APART)
    if has_spreads:
        # On the scale on which a change of spread carries as much information as one of mean.
        narrowing = -np.diff(np.log(variances), axis=0)[are_alike] / 2**0.5
        is_plain &= (narrowing.max(axis=1) < first / 2) | (first > FAR_APART)
    return bool(is_plain.all())
