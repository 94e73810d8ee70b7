"""The weights of each unit's position in its word, and their trellis.

Two models add up. One is a second-order HMM over (unit, position) pairs, whose terms are found
from the last one, two and three units. The other is log-linear, in the units nearby and in the
known words that they spell (`clues`). Saved models depend on how each key and cell is put together.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights, Trellis
from markovia.nlp.characters import FLAG, PUNCTUATION, SYMBOL
from markovia.nlp.segmenter.units import ALLOWED, BEGIN, CLASS, END, MIDDLE, SINGLE, TOKEN, Units
from markovia.nlp.tables import NAT, Packed, WeightTable, add_row, find, mix

ONE, TWO, THREE, FOUR = range(4)
"""The *grams* of a row: the runs of so many units that end there."""
BY_POSITION, BY_SLOT, BY_EDGE, CELLS = 4, 8, 16, 32
"""A row's cells hold the standing of each gram (see `clues`), and then weights for the row's
position, for its slot, and for the edge into it."""


def slot_of(first: Ints, own: Ints) -> Ints:
    """Two positions in a row. A word goes on after BEGIN and MIDDLE, so eight pairs can occur."""
    return own * 2 + first % 2


def edge_of(second: Ints, first: Ints, own: Ints) -> Ints:
    return slot_of(first, own) * 2 + second % 2


def _graph() -> TransitionGraph:
    own, odd, earlier = np.unravel_index(np.arange(16), (4, 2, 2))
    first = np.where(np.isin(own, (MIDDLE, END)), BEGIN, END) + odd
    return TransitionGraph(8, slot_of(earlier, first), slot_of(first, own))


_GRAPH = _graph()
_LOG_START = np.where(np.arange(8) == 2 * SINGLE + 1, 0.0, -np.inf)


def grams(rows: Ints) -> Ints:
    """(rows, 4) the key of each gram."""
    keys = np.empty((len(rows), 4), np.int64)
    _list_grams(rows, keys)
    return keys


def look_up_cells(rows: Ints, keys: Ints, terms: WeightTable) -> Array:
    """(rows, cells) the standings and the HMM's weights, given the rows' `grams`."""
    cells = np.zeros((len(rows), CELLS), np.int16)
    _add_terms(rows, keys, terms.packed, np.empty_like(keys), cells)
    return cells


def position_trellis(units: Units, cells: Array) -> Trellis:
    """Every way to give the units their allowed positions."""

    def evidence(chosen: Ints) -> Floats:
        logs = np.empty((8, len(chosen)))
        _weigh_slots(chosen, units.rows, cells, logs)
        return logs.T

    def log_weights(chosen: Ints) -> Floats:
        logs = np.empty((16, len(chosen)))
        _weigh_edges(chosen, cells, logs)
        return logs.T

    return Trellis(units.offsets, _LOG_START, TransitionWeights(_GRAPH, log_weights), evidence)


@lean_kernel
def _list_grams(rows: Ints, keys: Ints) -> None:
    # From 0, which begins every key, the first text's longer grams would pass for shorter ones.
    one = two = three = 1
    # Two edges stand between texts, and one more is imagined before the first.
    for row in range(-1, len(rows)):
        token = rows[row, TOKEN]
        four, three, two, one = mix(three, token), mix(two, token), mix(one, token), mix(0, token)
        keys[row, 0], keys[row, 1], keys[row, 2], keys[row, 3] = one, two, three, four


@lean_kernel
def _add_terms(rows: Ints, keys: Ints, terms: Packed, spans: Ints, cells: Array) -> None:
    # Finding every row first lets the processor wait for several of them at once.
    for row in range(len(rows)):
        spans[row, ONE], spans[row, TWO] = find(terms, keys[row, ONE]), find(terms, keys[row, TWO])
    for gram in (THREE, FOUR):
        for row in range(len(rows)):
            # A gram was seen only if both its shorter ones were. Key 0 is a miss that stays cached.
            is_possible = (spans[row, gram - 1] != 0) & (spans[row - 1, gram - 1] != 0)
            spans[row, gram] = find(terms, keys[row, gram] * is_possible)
    for row in range(len(rows)):
        for gram in range(4):
            add_row(terms, spans[row, gram], cells[row])
        # A sign or emoji that training never saw is a word of its own, unless it must not be.
        if not spans[row, ONE] and rows[row, CLASS] in (PUNCTUATION, SYMBOL, FLAG):
            cells[row, BY_POSITION + SINGLE] += 200 * NAT


@lean_kernel
def _weigh_slots(chosen: Ints, rows: Ints, cells: Array, logs: Floats) -> None:
    for column, row in enumerate(chosen):
        for slot in range(8):
            weight = (cells[row, BY_POSITION + slot // 2] + cells[row, BY_SLOT + slot]) / NAT
            logs[slot, column] = weight if rows[row, ALLOWED] >> slot // 2 & 1 else -np.inf


@lean_kernel
def _weigh_edges(chosen: Ints, cells: Array, logs: Floats) -> None:
    for column, row in enumerate(chosen):
        for edge in range(16):
            logs[edge, column] = cells[row, BY_EDGE + edge] / NAT
