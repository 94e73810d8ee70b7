"""The step of every recursion: the product of a message and the transitions, in any semiring."""

from typing import Any, NamedTuple

from numba.extending import overload

from markovia.core.jit import INLINED, inlined
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.operations import WIDTH, get, lane_count, load, store, zero
from markovia.engine.cpu.simd.tiles import add_outer, empty_tile, store_tile


class Dense(NamedTuple):
    """A full transition matrix, for a semiring whose numbers have one part."""

    panels: Floats
    """(panels, sources, targets in a tile)"""


class Edges(NamedTuple):
    """Any set of transitions, grouped by the state that they lead to."""

    bounds: Ints
    """(states + 1,) where each state's edges begin."""
    sources: Ints
    indices: Ints
    """Each edge's row in `weights`."""
    weights: Floats
    """(parts, edges), or (parts, edges, columns) where they vary by step."""
    targets: Ints | None = None
    """(states,) for `propagate`, the state to which each group leads."""


class ByLane(NamedTuple):
    """A full matrix for each lane."""

    states: int
    weights: Floats
    """(parts, rows, lanes) in the order of `lane_entry`, with the targets a multiple of four."""


class Powers(NamedTuple):
    """The powers of the transitions that enter some columns, in place of the matrix itself."""

    one_lane: Any
    levels: Ints
    """(columns,) 0 where there is no power."""
    planes: Floats
    """(parts, levels * targets * sources)"""


def _dense_product(packed: Dense, dtype: Any, column: int, source: Floats, target: Floats) -> None:
    panels = packed.panels
    if lane_count(dtype) == 1 and panels.shape[1] <= WIDTH:  # One vector holds every target.
        vector = empty_tile(dtype)[:1]
        for state in range(panels.shape[1]):
            vector = add_outer(vector, load(dtype, source, state, 0), panels, 0, state)
        store_tile(vector, target, 0)
        return
    for panel in range(panels.shape[0]):
        tile = empty_tile(dtype)
        for state in range(panels.shape[1]):
            tile = add_outer(tile, load(dtype, source, state, 0), panels, panel, state)
        store_tile(tile, target, panel)


@inlined
def sum_into(state: int, edges: Edges, dtype: Any, column: int, source: Floats) -> Any:
    """One entry of the product: the sum over i of `source[i]` times the weight from i to here."""
    bounds, sources, indices, weights = edges[:4]
    first, total = get(bounds, 0, state), zero(dtype)
    for edge in range(first, get(bounds, 0, state + 1)):
        weight = load(dtype, weights, get(indices, 0, edge), column)
        term = load(dtype, source, get(sources, 0, edge), 0) * weight
        total = term if edge == first else total + term
    return total


def _edge_product(packed: Edges, dtype: Any, column: int, source: Floats, target: Floats) -> None:
    for at in range(len(packed.bounds) - 1):
        store(sum_into(at, packed, dtype, column, source), target, get(packed.targets, 0, at), 0)


def _lane_product(packed: ByLane, dtype: Any, column: int, source: Floats, target: Floats) -> None:
    """Four targets at a time, whose sums do not wait for each other."""
    states, weights = packed
    for first in range(0, states, 4):
        at, message = first * states, load(dtype, source, 0, 0)
        a, b = message * load(dtype, weights, at, 0), message * load(dtype, weights, at + 1, 0)
        c, d = message * load(dtype, weights, at + 2, 0), message * load(dtype, weights, at + 3, 0)
        for state in range(1, states):
            at, message = at + 4, load(dtype, source, state, 0)
            a = a + message * load(dtype, weights, at, 0)
            b = b + message * load(dtype, weights, at + 1, 0)
            c = c + message * load(dtype, weights, at + 2, 0)
            d = d + message * load(dtype, weights, at + 3, 0)
        store(a, target, first, 0)
        store(b, target, first + 1, 0)
        store(c, target, first + 2, 0)
        store(d, target, first + 3, 0)


@inlined
def lane_entry(states: int, source: int, target: int) -> int:
    """The row of a transition in the weights of `ByLane`."""
    return (target & -4) * states + 4 * source + (target & 3)


@inlined
def propagate_by_powers(
    powers: Powers, states: int, column: int, source: Floats, target: Floats
) -> None:
    """Do the product again, in those lanes that a power enters at `column`."""
    one_lane, levels, planes = powers
    for lane in range(source.shape[2]):
        level = levels[column + lane]
        for state in range(states if level else 0):
            total, first = zero(one_lane), (level * states + state) * states
            for other in range(states):
                weight = load(one_lane, planes, first + other, 0)
                total = total + load(one_lane, source, other, lane) * weight
            store(total, target, state, lane)


def propagate(packed: Any, dtype: Any, column: int, source: Floats, target: Floats) -> None:
    """Fill `target` with the message `source` times the transitions into the step at `column`."""


@overload(propagate, jit_options=INLINED, strict=False)
def _choose_product(packed, dtype, column, source, target):  # type: ignore[no-untyped-def]
    products = {Dense: _dense_product, Edges: _edge_product, ByLane: _lane_product}
    return products[packed.instance_class]
