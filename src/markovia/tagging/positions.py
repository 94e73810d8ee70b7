"""The weights of each unit's position in its word, and their trellis.

Two models add up. One is a second-order HMM over (unit, position) pairs. The other is log-linear,
in the units nearby and in the known words that they spell. Both are sums of terms that belong to
a *view*: a key of what is seen at a row, such as the last two units. A view's row of the table
adds to the *cells* of that row and its neighbours, so each view costs one look-up.
Saved models depend on how each key and cell is put together.
"""

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.engine import Graph, Moves, Trellis
from markovia.kernels.compiling import lean_kernel
from markovia.tagging.characters import FLAG, PUNCTUATION, SYMBOL
from markovia.tagging.loglinear import ABSENT
from markovia.tagging.tables import NAT, Packed, WeightTable, add_row, find, mix
from markovia.tagging.units import ALLOWED, BEGIN, CLASS, EDGE, END, MIDDLE, SINGLE, TOKEN, Units

ONE, TWO, THREE, GAP, KINDS, REPEATS, UNIT_IN_WORDS, WORDS_NEARBY, WORD_OF_TWO = range(9)
"""Views. The last is followed by one for known words of each greater length."""
LENGTHS = (2, 3, 4)
N_VIEWS = WORD_OF_TWO + len(LENGTHS)

BY_POSITION, BY_SLOT, BY_EDGE, CELLS = 0, 4, 12, 32
"""A row's cells hold weights for its position, for its slot, and for the edge into it."""
REACH = 4
"""Label 0 is the first cell of the row this far before the view's."""
N_LABELS = (REACH + 2) * CELLS


def slot_of(first: Ints, own: Ints) -> Ints:
    """Two positions in a row. A word goes on after BEGIN and MIDDLE, so eight pairs can occur."""
    return own * 2 + first % 2


def edge_of(second: Ints, first: Ints, own: Ints) -> Ints:
    return slot_of(first, own) * 2 + second % 2


def _graph() -> Graph:
    own, odd, earlier = np.unravel_index(np.arange(16), (4, 2, 2))
    first = np.where(np.isin(own, (MIDDLE, END)), BEGIN, END) + odd
    return Graph(8, slot_of(earlier, first), slot_of(first, own))


_GRAPH = _graph()
_LOG_START = np.where(np.arange(8) == 2 * SINGLE + 1, 0.0, -np.inf)


def run_keys(rows: Ints) -> Ints:
    """(rows, lengths) the key of the run of units of each length that ends at each row."""
    keys = np.empty((len(rows), len(LENGTHS)), np.int64)
    _list_runs(rows, keys)
    return keys


def views(rows: Ints, standings: Ints) -> Ints:
    """(rows, views) keys. `standings` say how each run of `run_keys` fared as a word."""
    keys = np.empty((len(rows), N_VIEWS), np.int64)
    _list_views(rows, standings, keys)
    return keys


def position_trellis(units: Units, words: WeightTable, weights: WeightTable) -> Trellis:
    """Every way to give the units their allowed positions."""
    rows, standings = units.rows, run_keys(units.rows)
    _look_up_standings(standings, words.packed)
    cells = np.zeros((REACH + len(rows) + 1, CELLS), np.int16)
    _add_views(rows, standings, weights.packed, np.empty(N_VIEWS, np.int64), cells.reshape(-1))
    cells = cells[REACH:]

    def evidence(chosen: Ints) -> Floats:
        logs = np.empty((8, len(chosen)))
        _weigh_slots(chosen, rows, cells, logs)
        return logs.T

    def log_weights(chosen: Ints) -> Floats:
        logs = np.empty((16, len(chosen)))
        _weigh_edges(chosen, cells, logs)
        return logs.T

    return Trellis(units.offsets, _LOG_START, Moves(_GRAPH, log_weights), evidence)


@lean_kernel
def _list_runs(rows: Ints, keys: Ints) -> None:
    for row in range(len(rows)):
        key, whole = rows[row, TOKEN], rows[row, CLASS] != EDGE
        for column in range(len(LENGTHS)):
            whole = whole and rows[row - column - 1, CLASS] != EDGE
            key = mix(key, rows[row - column - 1, TOKEN]) if whole else ABSENT
            keys[row, column] = key


@lean_kernel
def _look_up_standings(runs: Ints, words: Packed) -> None:
    for row in range(len(runs)):
        for column in range(len(LENGTHS)):
            start, stop = find(words, runs[row, column])
            runs[row, column] = words[1][start, 1] if start < stop else 0


@lean_kernel
def _view(rows: Ints, standings: Ints, row: int, keys: Ints) -> None:
    # The rows wrap round, so that the first and last texts have edges beside them like the rest.
    after, far = row + 1 - len(rows), row + 2 - len(rows)
    second, first, own = rows[row - 2, TOKEN], rows[row - 1, TOKEN], rows[row, TOKEN]
    keys[ONE] = mix(own, np.int64(ONE))
    keys[TWO] = mix(keys[ONE], first)
    keys[THREE] = mix(keys[TWO], second)
    for view in range(GAP, N_VIEWS):
        keys[view] = ABSENT
    if rows[row, CLASS] == EDGE:
        return
    following = rows[after, TOKEN]
    keys[GAP] = mix(mix(first, np.int64(GAP)), following)
    kinds = rows[row - 1, CLASS] << 8 | rows[row, CLASS] << 4 | rows[after, CLASS]
    keys[KINDS] = mix(kinds, np.int64(KINDS))
    repeats = (own == second) + 2 * (own == first) + 4 * (own == following)
    keys[REPEATS] = mix(repeats + 8 * (own == rows[far, TOKEN]), np.int64(REPEATS))
    left, right = standings[row, 0], standings[after, 0]
    keys[UNIT_IN_WORDS] = mix(mix(own, np.int64(UNIT_IN_WORDS)), (left > 0) + 2 * (right > 0))
    beyond = (standings[row - 1, 0] > 0) + 2 * (standings[far, 0] > 0)
    keys[WORDS_NEARBY] = mix(left << 8 | right << 4 | beyond, np.int64(WORDS_NEARBY))
    for column in range(len(LENGTHS)):
        if standings[row, column]:
            keys[WORD_OF_TWO + column] = mix(standings[row, column], WORD_OF_TWO + column)


@lean_kernel
def _list_views(rows: Ints, standings: Ints, keys: Ints) -> None:
    for row in range(len(rows)):
        _view(rows, standings, row, keys[row])


@lean_kernel
def _add_views(rows: Ints, standings: Ints, weights: Packed, keys: Ints, cells: Array) -> None:
    for row in range(len(rows)):
        _view(rows, standings, row, keys)
        for key in keys:
            if key != ABSENT:
                add_row(weights, key, cells, row * CELLS)
        # A sign or emoji that training never saw is a word of its own, unless it must not be.
        is_sign = rows[row, CLASS] in (PUNCTUATION, SYMBOL, FLAG)
        if is_sign and not find(weights, keys[ONE])[1]:
            cells[(REACH + row) * CELLS + BY_POSITION + SINGLE] += 100 * NAT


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
