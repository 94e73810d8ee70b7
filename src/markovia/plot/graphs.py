"""Pictures of the transitions between states."""

import textwrap
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from markovia.core.display import width_of
from markovia.core.types import Array, Data
from markovia.plot import style
from markovia.plot.matrices import average_transitions
from markovia.plot.style import (
    add_labels,
    colours,
    get_axes,
    label,
    name_ticks,
    probability_text,
    text_colour,
)

MAX_NODES, MAX_ARROWS, MAX_CELLS, MAX_NUMBERED = 16, 24, 300, 16
CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "zorder": 4}


def transitions(model: Any, data: Data = None, *, ax: Axes | None = None) -> Axes:
    """The transition matrix as a heat map, in which an impossible transition is blank.

    Transitions that vary by step need `data`, over which they are averaged.
    """
    average = average_transitions(model, data)
    n_states = average.chain.n_states
    kept, matrix, title = average.most_visited(MAX_CELLS if n_states <= MAX_CELLS else 30)
    names, count = [average.chain.states[at] for at in kept], len(kept)
    side = float(np.clip(2.8 + 0.38 * count, 4.4, 7.4))
    ax = get_axes(ax, (side + 0.8, side))
    # Square roots keep rare transitions visible beside the diagonal.
    top = (matrix.max() or 1) if average.are_rates or count > MAX_NUMBERED else 1
    scale = PowerNorm(0.5, 0, top)
    image = ax.imshow(
        np.ma.masked_equal(matrix, 0), "Blues", scale, interpolation="nearest", origin="upper"
    )
    if count <= MAX_NUMBERED:
        size = 10 if count <= 8 else 8 if count <= 12 else 6.5
        for (row, column), value in np.ndenumerate(matrix):
            text = probability_text(value)
            if value < 0.01 and not average.are_rates:
                text = f"{value:.3f}" if value >= 0.001 else "<0.001"
            colour = text_colour(image.cmap(scale(value)))
            ax.text(column, row, text * bool(value), color=colour, size=size, **CENTRED)
    else:
        ax.figure.colorbar(image, ax=ax, shrink=0.7)
    name_ticks(ax.xaxis, names, int(side * 9))
    name_ticks(ax.yaxis, names)
    ax.spines[:].set(visible=True, color=style.PALE)
    ax.tick_params(length=0)
    return add_labels(ax, title, "to", "from")


def diagram(model: Any, data: Data = None, *, least: float = 1e-6, ax: Axes | None = None) -> Axes:
    """The states in a ring, with an arrow for each transition: the thicker, the more probable.

    Probabilities below `least` are left out, and so are all but the 24 largest between different
    states. Transitions that vary by step need `data`, over which they are averaged.
    """
    average = average_transitions(model, data)
    kept, matrix, title = average.most_visited(MAX_NODES)
    count, names, palette = len(kept), average.chain.states, colours(average.chain.n_states)
    ax = get_axes(ax, (6.4, 2.9) if count <= 2 else (min(5.6 + count / 4, 8.5),) * 2)
    # Points of the plane are complex numbers. The states go clockwise from the left.
    centres = -np.exp(-2j * np.pi * np.arange(count) / count)
    radius = min(0.34, 0.62 * np.sin(np.pi / max(count, 2)), 1.1 / np.sqrt(count + 6))
    between = matrix * (1 - np.eye(count))
    drawn = np.eye(count, dtype=bool)
    drawn.flat[style.largest(between.ravel(), MAX_ARROWS)] = True
    drawn &= (matrix > 0) & (matrix >= least)
    pairs = [pair for pair in product(range(count), repeat=2) if drawn[pair]]
    curves = [_curve(centres[i], centres[j], radius) for i, j in pairs]
    labelled = np.zeros(0, complex)
    for index, ((i, j), curve) in enumerate(zip(pairs, curves, strict=True)):
        width = 0.7 + 2.8 * np.sqrt(matrix[i, j] / matrix.max())
        _arrow(ax, curve, width, palette[kept[i]])
        others = np.concatenate([[9], *curves[:index], *curves[index + 1 :]])
        beyond_loop = centres[i] * (1 + 2.5 * radius + 0.03)
        spot = beyond_loop if i == j else _label_position(curve, labelled, others)
        labelled = np.append(labelled, spot)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8, "alpha": 0.9}
        size: float = 10 if count <= 6 else 8
        text = probability_text(matrix[i, j])
        ax.text(spot.real, spot.imag, text, size=size, bbox=box, **CENTRED)
    for centre, at in zip(centres, kept, strict=True):
        ax.add_patch(Circle((centre.real, centre.imag), radius, color=palette[at], zorder=3))
        text, size = _node_text(names[at], 12 if count <= 6 else 9.5 if count <= 12 else 7.5)
        ax.text(
            centre.real, centre.imag, text, size=size, color=text_colour(palette[at]), **CENTRED
        )
    half_diagonal = radius * (1 + 1j)
    corners = _xy(np.concatenate([labelled, centres + half_diagonal, centres - half_diagonal]))
    (left, bottom), (right, top) = corners.min(axis=0) - 0.15, corners.max(axis=0) + 0.15
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    omitted = matrix[(matrix > 0) & ~drawn]
    note = f"{len(omitted)} transition(s) of up to {probability_text(omitted.max(initial=0))}"
    return add_labels(ax, title, f"{note} not drawn" if len(omitted) else "")


def _arrow(ax: Axes, curve: Array, width: float, colour: str) -> None:
    # The head takes its direction from the last segment, which is therefore a long one.
    path = Path(_xy(curve[[*range(0, len(curve) - 8, 2), -1]]))
    options: dict[str, Any] = {"lw": width, "color": colour, "mutation_scale": 9 + 2 * width}
    ax.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", joinstyle="miter", **options))


def _xy(points: Array) -> Array:
    return np.column_stack((points.real, points.imag))


def _curve(source: complex, target: complex, radius: float) -> Array:
    """Points from one node's rim to another's, bowed to lie apart from the reverse arrow."""
    t = np.linspace(0, 1, 120)
    if source == target:
        points = source * (1 + 1.35 * radius - 0.62 * radius * np.exp(2j * np.pi * t))
    else:
        chord, arch = target - source, t * (1 - t)
        points = source + chord * (t + 1j * arch * max(0.36, 0.45 / abs(chord)))
        if radius < 0.25 and abs(chord) > 4.5 * radius:  # It would graze the nodes in between.
            points -= (source + target) / 2 * arch
    is_outside = np.minimum(abs(points - source), abs(points - target)) > 1.05 * radius
    return np.asarray(points[is_outside])


def _label_position(curve: Array, labels: Array, others: Array) -> Any:
    """The point on a curve for its label: near the middle, away from other labels and curves."""
    fractions = np.linspace(0.12, 0.78, 23)
    spots = curve[(fractions * len(curve)).astype(int)]
    from_labels = abs(spots[:, None] - labels).min(axis=1, initial=0.2)
    from_curves = abs(spots[:, None] - others).min(axis=1, initial=0.09)
    return spots[(2 * from_labels + from_curves - 0.03 * abs(fractions - 0.45)).argmax()]


def _node_text(name: Any, size: float) -> tuple[str, float]:
    """A name on lines that fit in a node, and its size."""
    text = label(name, 24)
    lines = textwrap.wrap(text, max(12 * len(text) // max(width_of(text), 1), 1)) or [""]
    return "\n".join(lines), size * min(1, 9 / max(*map(width_of, lines), 1))
