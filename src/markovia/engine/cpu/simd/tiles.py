"""Tiles: as many running sums as fit in registers, which is what a matrix product needs."""

from dataclasses import replace
from typing import Any

import numba
from llvmlite import binding
from numba import types

from markovia.engine.cpu.simd.intrinsics import N, NumberType, emitted
from markovia.engine.cpu.simd.operations import WIDTH, same, void
from markovia.engine.cpu.simd.semirings import MaxPlus, Scaled
from markovia.engine.cpu.simd.vectors import Memory

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
TILE = 8 if "+avx512f" in _FEATURES else 4
"""Full vectors in a tile: enough to keep two multiply-add units busy. It is also the number of
lanes in one of the processor's own vectors, so a tile is twice as many of those or more."""
_MAXIMA_ON_ADDERS = "+sse4a" in _FEATURES and "+fma" in _FEATURES
"""As on AMD's processors, where Viterbi's sums take half the time on the idle multipliers."""


def _tile_lanes(lanes: int) -> int:
    return WIDTH if lanes == 1 else lanes


def _tile_length(lanes: int) -> int:
    return TILE * WIDTH // max(lanes, WIDTH)


def _tile_type(dtype: NumberType) -> Any:
    number = NumberType(dtype.semiring, _tile_lanes(dtype.lanes))
    return types.UniTuple(number, _tile_length(dtype.lanes))


@emitted(_tile_type)
def empty_tile(dtype: N) -> tuple[N, ...]:
    """Zeros as wide as the `dtype`; for one lane they are full vectors, as `add_outer` needs."""
    vector = dtype.parts[0]
    zero = type(dtype)(vector.like(dtype.ZERO[0], _tile_lanes(vector.lanes)))
    return (zero,) * _tile_length(vector.lanes)


@same
def add_outer(tile: tuple[N, ...], source: N, panels: Memory, panel: Any, row: Any) -> Any:
    """Add one state's weight times a row of a panel of the matrix.

    With many lanes, each vector is one target state in every lane. With one lane, each vector is
    `WIDTH` target states, so that a single sequence fills the registers too.
    """
    kind, weight = type(source), source.parts[0]
    alone = weight.lanes == 1
    if alone:
        weight = weight.shuffled(weight, [0] * WIDTH)
    addresses = (panels.address(panel, row, at * WIDTH if alone else at) for at in range(len(tile)))
    entries = (kind(panels.read(address, weight.lanes, repeat=not alone)) for address in addresses)
    if kind is MaxPlus and _MAXIMA_ON_ADDERS:
        terms = (kind(entry.log().plus_by_multiplying(weight)) for entry in entries)
    else:
        terms = (kind(weight) * entry for entry in entries)
    return tuple(total + term for total, term in zip(tile, terms, strict=True))


@void
def store_tile(tile: tuple[N, ...], planes: Memory, panel: Any) -> None:
    """Write the `panel`-th tile of contiguous planes."""
    tiles = replace(planes, shape=(0, TILE * WIDTH))
    for at, total in enumerate(tile):
        tiles.write(tiles.address(panel, at * total.parts[0].lanes), total.parts[0])


@same
def add_products(
    tile: tuple[Scaled, ...], factor: Scaled, planes: Memory, row: Any, column: Any
) -> tuple[Scaled, ...]:
    """Add `factor` times `TILE` consecutive rows, repeating the last row to fill up."""
    last, lanes = planes.plus(planes.shape[-2], -1), factor.as_floats().lanes
    rows = (planes.plus(row, at, last) for at in range(TILE))
    entries = (Scaled(planes.read(planes.address(at, column), lanes)) for at in rows)
    return tuple(total + factor * entry for total, entry in zip(tile, entries, strict=True))


@void
def add_lane_sums(tile: tuple[Scaled, ...], sums: Memory, row: Any, column: Any) -> None:
    """Add the sum of each vector to consecutive entries of a row."""
    for at, total in enumerate(tile):
        address = sums.address(row, sums.plus(column, at))
        before = sums.read(address, 1)
        sums.write(address, before + before.filled(total.as_floats().sum()))
