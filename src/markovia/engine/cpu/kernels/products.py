"""Transition operators: the ways to move a message one step along the edges."""

from typing import Any, NamedTuple

from numba.extending import overload

from markovia.core.jit import INLINED
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.operations import WIDTH, get, lane_count, load, store, zero
from markovia.engine.cpu.simd.tiles import add_outer, empty_tile, store_tile


class Dense(NamedTuple):
    """A full matrix, for an arithmetic of one part."""

    panels: Floats
    """(panels, sources, targets in a tile)"""


class Edges(NamedTuple):
    """Any set of edges, grouped by the slot that they lead to."""

    bounds: Ints
    """(slots + 1,) where each slot's edges begin."""
    sources: Ints
    indices: Ints
    """Each edge's row in `weights`."""
    weights: Floats
    """(parts, edges), or (parts, edges, columns) where they vary by step."""


def _dense_product(operator, form, column, source, target):  # type: ignore[no-untyped-def]
    panels = operator.panels
    if lane_count(form) == 1 and panels.shape[1] <= WIDTH:  # One vector holds every target.
        few = empty_tile(form)[:1]
        for slot in range(panels.shape[1]):
            few = add_outer(few, load(form, source, slot, 0), panels, 0, slot)
        store_tile(few, target, 0)
        return
    for panel in range(panels.shape[0]):
        tile = empty_tile(form)
        for slot in range(panels.shape[1]):
            tile = add_outer(tile, load(form, source, slot, 0), panels, panel, slot)
        store_tile(tile, target, panel)


def _edge_product(operator, form, column, source, target):  # type: ignore[no-untyped-def]
    bounds, sources, indices, weights = operator
    for slot in range(len(bounds) - 1):
        first, total = get(bounds, 0, slot), zero(form)
        for edge in range(first, get(bounds, 0, slot + 1)):
            weight = load(form, weights, get(indices, 0, edge), column)
            term = load(form, source, get(sources, 0, edge), 0) * weight
            total = term if edge == first else total + term
        store(total, target, slot, 0)


def propagate(operator: Any, form: Any, column: int, source: Floats, target: Floats) -> None:
    """In a kernel: fill `target` with what arrives from `source` by the move at `column`."""
    raise NotImplementedError


@overload(propagate, jit_options=INLINED, strict=False)
def _choose_product(operator, form, column, source, target):  # type: ignore[no-untyped-def]
    return _dense_product if operator.instance_class is Dense else _edge_product
