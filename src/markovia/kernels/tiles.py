"""Tiles: as many running sums as fit in registers, which is what a matrix product needs."""

from typing import Any

import numba
from llvmlite import binding
from numba import types

from markovia.kernels.bridge import Memory, N, NumberType, emitted
from markovia.kernels.numbers import Scaled
from markovia.kernels.operations import WIDTH, action, same
from markovia.kernels.vectors import INT64, Vector

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
TILE = 8 if "+avx512f" in _FEATURES else 4
"""Full vectors in a tile: enough to keep two multiply-add units busy."""


@emitted(lambda form: types.UniTuple(NumberType(form.kind, WIDTH), TILE))
def empty_tile(form: N) -> tuple[N, ...]:
    first = form.parts[0]
    zero = Vector.filled(first.builder, first.value.type.element(form.ZERO[0]), WIDTH)
    return (type(form)(zero),) * TILE


@same
def add_outer(tile: tuple[N, ...], source: N, panels: Memory, panel: Any, row: Any) -> Any:
    """Add one slot's weight times a row of a panel of the matrix.

    With many lanes, each vector is one target slot in every lane. With one lane, each vector is
    `WIDTH` target slots, so that a lone sequence fills the registers too.
    """
    kind, weight = type(source), source.parts[0]
    alone = weight.lanes == 1
    if alone:
        only = weight.builder.extract_element(weight.value, INT64(0))
        weight = Vector.filled(weight.builder, only, WIDTH)
    places = (panels.address(panel, row, at * WIDTH if alone else at) for at in range(TILE))
    entries = (kind(panels.read(place, WIDTH, repeat=not alone)) for place in places)
    return tuple(total + kind(weight) * entry for total, entry in zip(tile, entries, strict=True))


@action
def store_tile(tile: tuple[N, ...], planes: Memory, panel: Any) -> None:
    """Write the `panel`-th tile of contiguous planes."""
    first = planes.builder.mul(panel, INT64(TILE * WIDTH))
    for at, total in enumerate(tile):
        planes.write(planes.address(planes.builder.add(first, INT64(at * WIDTH))), total.parts[0])


@same
def add_products(
    tile: tuple[Scaled, ...], factor: Scaled, planes: Memory, row: Any, column: Any
) -> tuple[Scaled, ...]:
    """Add `factor` times `TILE` consecutive rows, repeating the last row to fill up."""
    builder = planes.builder
    last = builder.sub(planes.shape[-2], INT64(1))
    wanted = (builder.add(row, INT64(at)) for at in range(TILE))
    rows = (builder.select(builder.icmp_signed("<", each, last), each, last) for each in wanted)
    entries = (Scaled(planes.read(planes.address(each, column), WIDTH)) for each in rows)
    return tuple(total + factor * entry for total, entry in zip(tile, entries, strict=True))


@action
def add_lane_sums(tile: tuple[Scaled, ...], totals: Memory, row: Any, column: Any) -> None:
    """Add the sum of each vector to consecutive entries of a row."""
    builder = totals.builder
    for at, total in enumerate(tile):
        place = totals.address(row, builder.add(column, INT64(at)))
        builder.store(builder.fadd(builder.load(place), total.plain().sum()), place)
