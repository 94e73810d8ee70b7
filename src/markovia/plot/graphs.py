"""Pictures of the transitions between states: as a matrix, a diagram or a trellis."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.higher_order import HigherOrderChain
from markovia.chain.matrices import normalised, scale_rows, sparse
from markovia.core.display import width_of
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data.gaps import filled
from markovia.explanation.arithmetic import format_log
from markovia.explanation.worked_example import Explanation, explain
from markovia.hmm.model import HMM
from markovia.plot import style
from markovia.plot.style import add_labels, get_axes, name_ticks, probability_text, text_colour
from markovia.plot.views import DataView, model_and_data
from markovia.transitions.base import expanded_matrix
from markovia.transitions.continuous.operator import ContinuousTransitions

MAX_NODES, MAX_ARROWS, MAX_CELLS, MAX_NUMBERED = 16, 24, 300, 16
CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "zorder": 4}


class AverageTransitions(NamedTuple):
    """A model's own Markov chain, or its average where it has no single transition matrix."""

    chain: Any
    title: str

    @property
    def are_rates(self) -> bool:
        return isinstance(self.chain, ContinuousChain)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """At these pairs of positions, which broadcast."""
        matrix = self.chain.rates if self.are_rates else self.chain.transitions
        rows, columns = np.broadcast_arrays(rows, columns)
        return np.asarray(matrix[rows.flatten(), columns.flatten()]).reshape(rows.shape)

    def most_visited(self, most: int) -> tuple[Ints, Floats, str]:
        """Up to so many states, the matrix among them, and a title that says what was left out."""
        count, title = self.chain.n_states, self.title
        kept = np.arange(count)
        if count > most:
            kept = style.largest(self.chain.long_run(), most)
            title += f"\namong the {most} most visited of {count:,} states"
        return kept, self.entries(kept[:, None], kept).clip(min=0), title


def average_transitions(model: Any, data: Data = None) -> AverageTransitions:
    """Transitions with memory are averaged over the long run, and varying ones over the data."""
    model, data = model_and_data(model, data)
    if isinstance(model, ContinuousChain):
        return AverageTransitions(model, "Transition rates")
    if isinstance(model, HMM) and isinstance(rates := model.operator, ContinuousTransitions):
        title = f"Transition rates{style.label(rates.where(), 60)}"
        return AverageTransitions(model.chain_at(), title)
    if isinstance(model, HigherOrderChain):
        state_of = [model.states.position(history[-1], "state") for history in model.chain.states]
        return _over_the_long_run(model, model.chain, np.array(state_of))
    if not isinstance(model, HMM) or model.transitions is not model.operator:
        return AverageTransitions(getattr(model, "chain", model), "Transition probabilities")
    operator = model.operator
    if operator.state_of is not None:
        start = np.exp(operator.log_start(model.start_model.typical))
        expanded = MarkovChain(expanded_matrix(operator.weights(None)), None, start)
        return _over_the_long_run(model, expanded, operator.state_of)
    if data is None:
        raise ValueError("these transitions vary by step, so their average needs data")
    data = filled(DataView(model, data).data).data
    transitions, filtered = operator.weights(operator.encode(data)), model.filter(data)
    graph, rows = transitions.graph, np.delete(np.arange(data.n_steps), data.offsets[:-1])
    if not len(rows) or not callable(transitions.log_weights):
        raise ValueError("these transitions vary by step, and no sequence has a second step")
    rows = rows[:: 1 + len(rows) * graph.n_edges // 20_000_000]
    flows = (filtered[rows - 1][:, graph.sources] + 1e-100) * np.exp(transitions.log_weights(rows))
    return _from_flows(model, flows.sum(axis=0), graph.sources, graph.targets, "the data")


def _over_the_long_run(model: Any, expanded: MarkovChain, state_of: Ints) -> AverageTransitions:
    # A transient state has no probability in the long run, so it is weighted by its visits.
    visits = expanded.expected_visits()
    weights = np.where(np.isinf(visits), expanded.long_run(), visits * 1e-30) + 1e-200
    flows = scale_rows(sparse(expanded.transitions), weights).tocoo()
    return _from_flows(model, flows.data, state_of[flows.row], state_of[flows.col], "the long run")


def _from_flows(
    model: Any, flows: Floats, sources: Ints, targets: Ints, over: str
) -> AverageTransitions:
    matrix = normalised(sparse((flows, (sources, targets)), (len(model.states),) * 2))
    start = model.start_model.typical if isinstance(model, HMM) else model.start
    chain = MarkovChain(matrix, model.states, start)
    return AverageTransitions(chain, f"Transition probabilities, averaged over {over}")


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
    cells, scale = np.ma.masked_equal(matrix, 0), PowerNorm(0.5, 0, top)
    image = ax.imshow(cells, "Blues", scale, interpolation="nearest", origin="upper")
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
    count, names, palette = len(kept), average.chain.states, style.colours(average.chain.n_states)
    ax = get_axes(ax, (6.4, 2.9) if count <= 2 else (min(5.6 + count / 4, 8.5),) * 2)
    # Points of the plane are complex numbers. The states go clockwise from the left.
    centres = -np.exp(-2j * np.pi * np.arange(count) / count)
    radius = min(0.34, 0.62 * np.sin(np.pi / max(count, 2)), 1.1 / np.sqrt(count + 6))
    between = matrix * (1 - np.eye(count))
    drawn = np.eye(count, dtype=bool)
    drawn.flat[style.largest(between.ravel(), MAX_ARROWS)] = True
    drawn &= (matrix > 0) & (matrix >= least)
    pairs = np.argwhere(drawn)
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
    for (x, y), at in zip(_xy(centres), kept, strict=True):
        ax.add_patch(Circle((x, y), radius, color=palette[at], zorder=3))
        text, size = _node_text(names[at], 12 if count <= 6 else 9.5 if count <= 12 else 7.5)
        ax.text(x, y, text, size=size, color=text_colour(palette[at]), **CENTRED)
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
    text = style.label(name, 24)
    lines = textwrap.wrap(text, max(12 * len(text) // max(width_of(text), 1), 1)) or [""]
    return "\n".join(lines), size * min(1, 9 / max(*map(width_of, lines), 1))


def trellis(model: Any, data: Data = None, *, ax: Axes | None = None) -> Axes:
    """Viterbi's trellis, with δ at each node, its back-pointer ψ, and the best path.

    It takes what `explain` takes, or what it returns.
    """
    worked = model if isinstance(model, Explanation) else explain(model, data)
    steps, count = worked.psi.shape
    ax = get_axes(ax, (3.4 + (1.5 if steps <= 5 else 1.0) * steps, 1.5 + 0.62 * max(count, 3)))
    allowed = np.argwhere(worked.log_a > -np.inf)
    transitions = [[(t - 1, i), (t, j)] for t in range(1, steps) for i, j in allowed]
    pointers = [[(t - 1, worked.psi[t, j]), (t, j)] for t, j in np.argwhere(worked.psi >= 0)]
    layers: dict[str, tuple[list[Any], str, float]] = {
        "best path": ([list(enumerate(worked.indices))] * worked.is_possible, style.PALETTE[0], 4),
        "back-pointer ψ": (pointers, style.GREY, 1.2),
        "possible transition": (transitions, "#e2e2e2", 0.7),
    }
    for lines, colour, width in reversed(layers.values()):
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=width))
    for (step, state), logarithm in np.ndenumerate(worked.log_delta):
        is_best = worked.is_possible and worked.indices[step] == state
        fill, edge = (style.PALETTE[0],) * 2 if is_best else ("white", style.GREY)
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": edge}
        text, ink = format_log(logarithm, min(worked.digits, 4)), text_colour(fill)
        ax.text(step, state, text, ha="center", va="center", size=8.5, color=ink, bbox=box)
    ticks = [f"{step}\n{style.label(text, 11)}" for step, text in enumerate(worked.observations, 1)]
    ax.set_xticks(range(steps), ticks)
    name_ticks(ax.yaxis, worked.model.states)
    ax.set(xlim=(-0.45, steps - 0.55), ylim=(count - 0.6, -0.4))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    handles = [Line2D([], [], color=colour, lw=width) for _, colour, width in layers.values()]
    style.legend(ax, handles, list(layers))
    title = "δ, and the best path" if worked.is_possible else "δ: no path is possible"
    return add_labels(ax, title, "step and observation", "state")
