"""Tiles: as many running sums as fit in registers, which is what a matrix product needs."""

from typing import Any

import numba
from llvmlite import binding
from numba import types

from markovia.engine.cpu.simd.intrinsics import Memory, N, NumberType, emitted
from markovia.engine.cpu.simd.operations import WIDTH, action, same
from markovia.engine.cpu.simd.semirings import MaxPlus, Scaled
from markovia.engine.cpu.simd.vectors import INT64, Vector

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
TILE = 8 if "+avx512f" in _FEATURES else 4
"""Full vectors in a tile: enough to keep two multiply-add units busy. It is also the number of
lanes in one of the processor's own vectors, so a tile is twice as many of those or more."""
_MAXIMA_ON_ADDERS = "+sse4a" in _FEATURES and "+fma" in _FEATURES
"""As on AMD's processors, where Viterbi's sums take half the time on the idle multipliers."""


def _zeros(form: N, lanes: int) -> tuple[N, ...]:
    first = form.parts[0]
    zero = Vector.filled(first.builder, first.value.type.element(form.ZERO[0]), lanes)
    return (type(form)(zero),) * TILE


@emitted(lambda form: types.UniTuple(NumberType(form.kind, WIDTH), TILE))
def empty_tile(form: N) -> tuple[N, ...]:
    return _zeros(form, WIDTH)


@emitted(lambda form: types.UniTuple(form, TILE))
def empty_sums(form: N) -> tuple[N, ...]:
    """A tile whose vectors are only as wide as the form."""
    return _zeros(form, form.parts[0].lanes)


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
    places = (panels.address(panel, row, at * WIDTH if alone else at) for at in range(len(tile)))
    entries = (kind(panels.read(place, WIDTH, repeat=not alone)) for place in places)
    if kind is MaxPlus and _MAXIMA_ON_ADDERS:
        terms = (kind(entry.log().plus_by_multiplying(weight)) for entry in entries)
    else:
        terms = (kind(weight) * entry for entry in entries)
    return tuple(total + term for total, term in zip(tile, terms, strict=True))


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
    lanes = factor.plain().lanes
    entries = (Scaled(planes.read(planes.address(each, column), lanes)) for each in rows)
    return tuple(total + factor * entry for total, entry in zip(tile, entries, strict=True))


@action
def add_lane_sums(tile: tuple[Scaled, ...], totals: Memory, row: Any, column: Any) -> None:
    """Add the sum of each vector to consecutive entries of a row."""
    builder = totals.builder
    for at, total in enumerate(tile):
        place = totals.address(row, builder.add(column, INT64(at)))
        builder.store(builder.fadd(builder.load(place), total.plain().sum()), place)
