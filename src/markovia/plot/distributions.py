"""Pictures of how well the model's distributions fit the data."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtr, ndtri

from markovia import engine
from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Data, Floats, Ints
from markovia.emissions.regression.glm import GLM
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend, name_ticks, spaced
from markovia.plot.views import Column, DataView

MAX_SYMBOLS, MAX_BARS, CURVE_POINTS, MAX_ROWS, MAX_LAGS = 30, 60, 240, 200, 40
TITLE = "Each state's distribution, over the data"


def densities(model: Any, data: Data = None, *, column: Any = None, ax: Axes | None = None) -> Axes:
    """A histogram of one column, under each state's distribution weighted by its occupancy.

    A distribution that follows covariates or lags is averaged over the steps in its state.
    """
    view = DataView(model, data)
    hmm, observed = view.hmm, view.column(column)
    is_observed = ~np.isnan(observed.values)
    if not len(values := observed.values[is_observed]):
        raise ValueError(f"every value of {observed.name!r} is missing")
    weights = np.ones(len(is_observed))
    if view.data.weights is not None:
        weights = view.data.weights.repeat(view.data.lengths)
    weights = weights * is_observed / weights[is_observed].sum()
    posterior = hmm.posterior(view.data)
    occupancy = weights @ posterior
    if observed.symbols is not None:
        heights = np.bincount(values.astype(np.int64), weights[is_observed], len(observed.symbols))
        by_state = _symbol_shares(view, observed, weights[:, None] * posterior)
        return _bars(get_axes(ax), hmm, observed.name, observed.symbols, heights, by_state)
    bins, grid = _edges(values, observed)
    cdf = _cdf(view, observed, posterior, np.append(grid, (-np.finfo(float).tiny, 0))) * occupancy
    caption, weights = label(observed.name), weights[is_observed]
    if not observed.family.discrete and (zeros := cdf[-1] - cdf[-2]).sum() > 1e-9:
        caption += f" (not drawn: {weights @ (values == 0):.1%} zeros, {zeros.sum():.1%} expected)"
        cdf[:-2] -= (grid >= 0)[:, None] * zeros
        weights = weights * (values != 0)
    if outside := np.count_nonzero((values < bins[0]) | (values > bins[-1])):
        caption += f" ({outside:,} of {len(values):,} further out)"
    ax, heights = get_axes(ax), np.histogram(values, bins, weights=weights)[0] / np.diff(bins)
    curves, middles = np.diff(cdf[:-2].T) / np.diff(grid), (grid[1:] + grid[:-1]) / 2
    if len(middles) <= 4 and not outside:
        return _bars(ax, hmm, observed.name, middles.astype(np.int64), heights, curves)
    handles: list[Any] = [ax.stairs(heights, bins, fill=True, color=style.PALE)]
    handles += ax.plot(middles, curves.sum(axis=0), "--", color=style.INK, linewidth=1.1, zorder=3)
    for state, (curve, colour) in enumerate(zip(curves, colours(len(curves)), strict=True)):
        marked = [int(curve.argmax())] if len(curve) > MAX_BARS else None
        options: dict[str, Any] = {"marker": style.marker(state), "markevery": marked}
        handles += ax.plot(middles, curve, color=colour, markersize=6 if marked else 4, **options)
    # A state that has collapsed onto a point would flatten all the rest.
    ax.set_ylim(0, min(ax.get_ylim()[1], 3 * heights.max() or np.inf))
    if observed.family.discrete:
        ax.locator_params("x", integer=True)
    legend(ax, handles, ["data", "all states", *hmm.states])
    return add_labels(ax, TITLE, caption, "probability" if observed.family.discrete else "density")


def _symbol_shares(view: DataView, column: Column, weights: Floats) -> Floats:
    """(states, symbols) their probabilities, summed over the rows with `weights` (rows, states)."""
    if not isinstance(family := column.family, GLM):
        return np.asarray(family.parameters()["probabilities"] * weights.sum(axis=0)[:, None])
    design = family.design.matrix(view.data.replace(values=column.raw, columns=None))
    return np.asarray(np.nansum(family._means_at(design) * weights[..., None], axis=0))


def _edges(values: Floats, column: Column) -> tuple[Floats, Floats]:
    """Of the histogram's bars, and of the intervals over which the curves are taken."""
    low, high = np.quantile(values, (0.01, 0.99), method="nearest")
    slack = (high - low) / 3 or np.inf
    low, high = max(low - slack, values.min()), min(high + slack, values.max())
    count = int(np.clip(1.4 * len(values) ** 0.5, 10, MAX_BARS))
    if column.family.discrete:
        low = np.floor(low)
    if column.is_angle:
        low, high = -np.pi, np.pi
    unit = 1 if column.family.discrete else _resolution(values)
    if unit and not column.is_angle:
        # Bars that held unequal numbers of the possible values would look like a comb.
        possible = round((high - low) / unit) + 1
        width = unit * (1 if possible <= 25 else np.ceil(possible / max(count, 20)))
        bins = low - unit / 2 + width * np.arange((high - low + unit / 2) // width + 2)
    else:
        margin = 0 if high > low else abs(low) / 10 or 1
        bins = np.linspace(low - margin, high + margin, count + 1)
    if not column.family.discrete:
        return bins, np.linspace(bins[0], bins[-1], CURVE_POINTS)
    return bins, np.unique(np.linspace(bins[0] + 0.5, bins[-1] + 0.5, CURVE_POINTS).round()) - 0.5


def _resolution(values: Floats) -> float:
    """The step to which the numbers were rounded, or 0."""
    sample = values[:10_000]
    gaps = np.diff(np.unique(sample))
    if not 0 < len(gaps) < len(sample) / 2:
        return 0
    return float(gaps[gaps < 1.5 * np.median(gaps)].mean())


def _cdf(view: DataView, column: Column, posterior: Floats, points: Floats) -> Floats:
    """(points, states) each state's distribution function for one column."""
    family = view.hmm.emissions
    encoded, rows = EncodedData(view.hmm, view.data), np.flatnonzero(~np.isnan(column.values))
    varies = family.width > family.n_columns or family.covariates or family.lags
    rows = rows[spaced(len(rows), MAX_ROWS if varies else 1)]
    at = rows if encoded.positions is None else encoded.positions[rows]
    marginals = family.marginals(encoded.values_at(at if varies else at.repeat(len(points))))
    if not varies:
        grid = np.broadcast_to(points[:, None, None], (len(points), 1, family.n_columns))
        return np.asarray(marginals.cdf(grid)[..., column.at])
    shape = len(rows), 1, family.n_columns
    by_row = np.array([marginals.cdf(np.full(shape, x))[..., column.at] for x in points])
    if family.memory:
        posterior = encoded.for_given_rows(
            engine.posterior(replace(encoded.trellis(view.hmm), state_of=None))
        )
    weights = (posterior[rows] + 1e-12) * np.isfinite(by_row).all(axis=0)
    sums = (np.nan_to_num(by_row) * weights).sum(1).reshape(len(points), family.n_states, -1).sum(2)
    return np.asarray(sums / (weights.sum(0).reshape(family.n_states, -1).sum(1) + 1e-300))


def _bars(ax: Axes, hmm: HMM, name: str, symbols: Any, heights: Array, by_state: Floats) -> Axes:
    """Each symbol's frequency, beside the stack of each state's part of it (states, symbols)."""
    kept = style.largest(heights, MAX_SYMBOLS)
    positions, by_state = np.arange(len(kept)), by_state[:, kept]
    handles = [ax.bar(positions - 0.2, heights[kept], 0.36, color=style.PALE)]
    for row, top, colour in zip(by_state, by_state.cumsum(0), colours(hmm.n_states), strict=True):
        # The stacks hang from their totals, so that they read in the legend's order.
        bottom = by_state.sum(axis=0) - top
        handles.append(ax.bar(positions + 0.2, row, 0.36, bottom, color=colour, ec="white", lw=0.5))
    name_ticks(ax.xaxis, [symbols[at] for at in kept], 80)
    ax.set_ylim(0, 1.05 * max(heights.max(), by_state.sum(axis=0).max()))
    legend(ax, handles, ["data", *hmm.states])
    cut = f" (the {len(kept)} most common of {len(symbols):,})" * (len(kept) < len(symbols))
    return add_labels(ax, TITLE, label(name) + cut, "proportion")


def residuals(
    model: Any,
    data: Data = None,
    *,
    column: Any = None,
    kind: str = "quantiles",
    ax: Axes | None = None,
) -> Axes:
    """The pseudo-residuals of one column, with a pointwise 95% band under the model.

    "quantiles" is a normal Q-Q plot, which shows a wrong family. "correlation" is their
    autocorrelation, which shows dependence that the model misses. See Zucchini, MacDonald and
    Langrock (2016), chapter 6. Counts are spread at random over their intervals, with seed 0.
    """
    if kind not in ("quantiles", "correlation"):
        raise UnknownNameError("kind", kind, ("quantiles", "correlation"))
    view = DataView(model, data)
    observed, steps = view.column(column), view.data
    scores = view.hmm.pseudo_residuals(steps, seed=0).reshape(steps.n_steps, -1)[:, observed.at]
    if np.count_nonzero(~np.isnan(scores)) < 3:
        raise ValueError(f"residuals need three or more numbers, which {observed.name!r} lacks")
    ax, name = get_axes(ax, (4.6, 4)), label(observed.name)
    if kind == "quantiles":
        _qq_plot(ax, np.sort(scores[~np.isnan(scores)]))
        return add_labels(ax, f"Residuals of {name}", "normal quantile", "pseudo-residual")
    _autocorrelations(ax, scores, view.steps, np.arange(steps.n_sequences).repeat(steps.lengths))
    return add_labels(ax, f"Residual autocorrelation of {name}", "lag", "autocorrelation")


def _qq_plot(ax: Axes, scores: Floats) -> None:
    count = len(scores)
    extreme = -ndtri(0.5 / count)
    ranks = np.unique((ndtr(np.linspace(-extreme, extreme, 700)) * count).astype(np.int64))
    expected = ndtri((ranks + 0.5) / count)
    band = (ndtri(betaincinv(ranks + 1, count - ranks, level)) for level in (0.025, 0.975))
    ax.fill_between(expected, next(band), next(band), color=style.PALE, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.GREY, linewidth=0.8)
    ax.plot(expected, scores[ranks], "o", color=style.PALETTE[0], markersize=3, markeredgewidth=0)


def _autocorrelations(ax: Axes, scores: Floats, steps: Ints, sequence_of: Ints) -> None:
    """The autocorrelations, over pairs of steps in the same sequence."""
    most, is_observed = min(MAX_LAGS, max(int(steps[-1] + 1) // 4, 1)), ~np.isnan(scores)
    centred = (scores[is_observed] - np.nanmean(scores)) / (np.nanstd(scores) or 1)
    # Sequences are set further apart than the longest lag.
    places, (sums, pairs) = (steps + most * sequence_of)[is_observed], np.zeros((2, most + 2))
    for rows in (lags := np.arange(1, most + 1)):
        apart = np.minimum(places[rows:] - places[:-rows], most + 1)
        sums += np.bincount(apart, centred[rows:] * centred[:-rows], most + 2)
        pairs += np.bincount(apart, None, most + 2)
    pairs = np.where(pairs > 0, pairs, np.nan)[lags]
    limit, correlations = 1.96 / np.sqrt(pairs), sums[lags] / pairs
    ax.fill_between(lags, -limit, limit, color=style.PALE, linewidth=0)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.vlines(lags, 0, correlations, color=style.PALETTE[0])
    ax.plot(lags, correlations, "o", color=style.PALETTE[0], markersize=4)
    ax.locator_params("x", integer=True)
