"""Pictures of how well the model's distributions fit the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Data, Floats
from markovia.hmm.model import HMM
from markovia.plot import style
from markovia.plot.style import canvas, colours, evenly, finished, label, legend, name_ticks
from markovia.plot.subjects import Column, Subject

MAX_SYMBOLS, MAX_BARS, CURVE_POINTS, MAX_ROWS, MAX_LAGS = 30, 60, 240, 200, 40
TITLE = "Each state's distribution, over the data"


def densities(model: Any, data: Data = None, *, column: Any = None, ax: Axes | None = None) -> Axes:
    """A histogram of one column, under each state's distribution weighted by its share of time.

    A distribution that follows covariates or lags is averaged over the rows that its state holds.
    """
    subject = Subject(model, data)
    hmm, chosen = subject.hmm, subject.column(column)
    seen, is_seen = chosen.seen(), chosen.values == chosen.values
    weights = np.ones(len(is_seen))
    if subject.data.weights is not None:
        weights = subject.data.weights.repeat(subject.data.lengths)
    weights = weights * is_seen / weights[is_seen].sum()
    chances = hmm.posterior(subject.data)
    shares = weights @ chances
    if chosen.symbols is not None:
        heights = np.bincount(seen.astype(np.int64), weights[is_seen], len(chosen.symbols))
        parts = chosen.family.parameters()["probabilities"] * shares[:, None]
        return _bars(canvas(ax), hmm, chosen.name, chosen.symbols, heights, parts)
    bins, grid = _edges(seen, chosen)
    below = _cdf(subject, chosen, chances, np.append(grid, (-np.finfo(float).tiny, 0))) * shares
    caption, weights = label(chosen.name), weights[is_seen]
    if not chosen.family.discrete and (zeros := below[-1] - below[-2]).sum() > 1e-9:
        caption += f" (not drawn: {weights @ (seen == 0):.1%} zeros, {zeros.sum():.1%} expected)"
        below[:-2] -= (grid >= 0)[:, None] * zeros
        weights = weights * (seen != 0)
    if outside := np.count_nonzero((seen < bins[0]) | (seen > bins[-1])):
        caption += f" ({outside:,} of {len(seen):,} further out)"
    ax, heights = canvas(ax), np.histogram(seen, bins, weights=weights)[0] / np.diff(bins)
    curves, middles = np.diff(below[:-2].T) / np.diff(grid), (grid[1:] + grid[:-1]) / 2
    if len(middles) <= 4 and not outside:
        return _bars(ax, hmm, chosen.name, middles.astype(np.int64), heights, curves)
    handles: list[Any] = [ax.stairs(heights, bins, fill=True, color=style.PALE)]
    handles += ax.plot(middles, curves.sum(axis=0), "--", color=style.INK, linewidth=1.1, zorder=3)
    for state, (curve, colour) in enumerate(zip(curves, colours(len(curves)), strict=True)):
        marked = [int(curve.argmax())] if len(curve) > MAX_BARS else None
        look: dict[str, Any] = {"marker": style.marker(state), "markevery": marked}
        handles += ax.plot(middles, curve, color=colour, markersize=6 if marked else 4, **look)
    # A state that has collapsed onto a point would flatten all the rest.
    ax.set_ylim(0, min(ax.get_ylim()[1], 3 * heights.max() or np.inf))
    if chosen.family.discrete:
        ax.locator_params("x", integer=True)
    legend(ax, handles, ["data", "all states", *hmm.states])
    return finished(ax, TITLE, caption, "probability" if chosen.family.discrete else "density")


def _edges(seen: Floats, column: Column) -> tuple[Floats, Floats]:
    """Of the histogram's bars, and of the intervals over which the curves are taken."""
    low, high = np.quantile(seen, (0.01, 0.99), method="nearest")
    slack = (high - low) / 3 or np.inf
    low, high = max(low - slack, seen.min()), min(high + slack, seen.max())
    count = int(np.clip(1.4 * len(seen) ** 0.5, 10, MAX_BARS))
    if column.family.discrete:
        low = np.floor(low)
    if column.is_angle:
        low, high = -np.pi, np.pi
    unit = 1 if column.family.discrete else _rounding(seen)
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


def _rounding(seen: Floats) -> float:
    """The step to which the numbers were rounded, or 0."""
    sample = seen[:10_000]
    gaps = np.diff(np.unique(sample))
    if not 0 < len(gaps) < len(sample) / 2:
        return 0
    return float(gaps[gaps < 1.5 * np.median(gaps)].mean())


def _cdf(subject: Subject, column: Column, chances: Floats, points: Floats) -> Floats:
    """(points, states) of one column."""
    family = subject.hmm.emissions
    encoded, rows = family.encode(subject.data), np.flatnonzero(column.values == column.values)
    varies = family.width > family.n_columns or family.covariates or family.lags
    rows = rows[evenly(len(rows), MAX_ROWS if varies else 1)]
    marginals = family.marginals(encoded[rows if varies else rows.repeat(len(points))])
    if not varies:
        grid = np.broadcast_to(points[:, None, None], (len(points), 1, family.n_columns))
        return np.asarray(marginals.cdf(grid)[..., column.at])
    shape = len(rows), 1, family.n_columns
    found = np.array([marginals.cdf(np.full(shape, each))[..., column.at] for each in points])
    weights = (chances[rows] + 1e-12) * np.isfinite(found).all(axis=0)
    return np.asarray((np.nan_to_num(found) * weights).sum(axis=1) / (weights.sum(axis=0) + 1e-300))


def _bars(ax: Axes, hmm: HMM, name: str, symbols: Any, seen: Array, parts: Floats) -> Axes:
    """Each symbol's share of the data, beside a stack of the states' `parts` (states, symbols)."""
    kept = np.sort(np.argsort(-seen, kind="stable")[:MAX_SYMBOLS])
    places, parts = np.arange(len(kept)), parts[:, kept]
    handles = [ax.bar(places - 0.2, seen[kept], 0.36, color=style.PALE)]
    for part, top, colour in zip(parts, parts.cumsum(axis=0), colours(len(parts)), strict=True):
        # The stacks hang from their totals, so that they read in the legend's order.
        bottom = parts.sum(axis=0) - top
        handles.append(ax.bar(places + 0.2, part, 0.36, bottom, color=colour, ec="white", lw=0.5))
    name_ticks(ax.xaxis, [symbols[at] for at in kept], 80)
    ax.set_ylim(0, 1.05 * max(seen.max(), parts.sum(axis=0).max()))
    legend(ax, handles, ["data", *hmm.states])
    cut = f" (the {len(kept)} commonest of {len(seen):,})" * (len(kept) < len(seen))
    return finished(ax, TITLE, label(name) + cut, "share")


def residuals(
    model: Any,
    data: Data = None,
    *,
    column: Any = None,
    kind: str = "quantiles",
    ax: Axes | None = None,
) -> Axes:
    """The pseudo-residuals of one column, with the band in which a right model keeps 95% of them.

    "quantiles" sets them against the normal's, and shows a wrong family. "correlation" shows
    memory that the model misses. Counts are spread at random over their intervals, with seed 0.
    """
    if kind not in ("quantiles", "correlation"):
        raise UnknownNameError("kind", kind, ("quantiles", "correlation"))
    subject = Subject(model, data)
    chosen, steps = subject.column(column), subject.data
    scores = subject.hmm.pseudo_residuals(steps, seed=0).reshape(steps.n_steps, -1)[:, chosen.at]
    if np.count_nonzero(scores == scores) < 3:
        raise ValueError(f"residuals need three or more numbers, which {chosen.name!r} lacks")
    ax, name = canvas(ax, (4.6, 4)), label(chosen.name)
    if kind == "quantiles":
        _quantiles(ax, np.sort(scores[scores == scores]))
        return finished(ax, f"Residuals of {name}", "if the model were right", "found")
    _correlations(ax, scores, np.arange(steps.n_sequences).repeat(steps.lengths))
    return finished(ax, f"Memory in the residuals of {name}", "lag", "correlation")


def _quantiles(ax: Axes, scores: Floats) -> None:
    from scipy.special import betaincinv, ndtr, ndtri

    count = len(scores)
    reach = -ndtri(0.5 / count)
    ranks = np.unique((ndtr(np.linspace(-reach, reach, 700)) * count).astype(np.int64))
    expected = ndtri((ranks + 0.5) / count)
    band = (ndtri(betaincinv(ranks + 1, count - ranks, level)) for level in (0.025, 0.975))
    ax.fill_between(expected, next(band), next(band), color=style.PALE, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.GREY, linewidth=0.8)
    ax.plot(expected, scores[ranks], "o", color=style.PALETTE[0], markersize=3, markeredgewidth=0)


def _correlations(ax: Axes, scores: Floats, owners: Array) -> None:
    """Only between steps of one sequence."""
    is_seen = scores == scores
    centred = np.where(is_seen, (scores - np.nanmean(scores)) / (np.nanstd(scores) or 1), 0)
    lags, totals, pairs = np.arange(1, min(MAX_LAGS, max(len(scores) // 4, 1)) + 1), [], []
    for lag in lags:
        counted = (owners[lag:] == owners[:-lag]) & is_seen[lag:] & is_seen[:-lag]
        totals.append((centred[lag:] * counted) @ centred[:-lag])
        pairs.append(float(np.count_nonzero(counted)) or np.nan)
    limit, found = 1.96 / np.sqrt(pairs), np.divide(totals, pairs)
    ax.fill_between(lags, -limit, limit, color=style.PALE, linewidth=0)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.vlines(lags, 0, found, color=style.PALETTE[0])
    ax.plot(lags, found, "o", color=style.PALETTE[0], markersize=4)
    ax.locator_params("x", integer=True)
