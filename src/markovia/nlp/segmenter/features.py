"""The segmenter's log-linear model: what the units nearby say of a unit's position.

A run of units has a *standing*, which tells how it fared as a word in training.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints
from markovia.engine.cpu.simd.operations import get
from markovia.nlp.hashed import HashedWeights, correct, weight_of, weight_so_far
from markovia.nlp.segmenter.positions import BY_POSITION, FOUR, ONE, THREE, TWO
from markovia.nlp.segmenter.units import CLASS, EDGE
from markovia.nlp.tables import inlined, mix

N_CLUES = 29


def add_clues(rows: Ints, keys: Ints, clues: HashedWeights, cells: Array) -> None:
    """Add the weight of each position to each row's cells, which begin with its standings."""
    _add_clues(rows, keys, clues.values, np.empty(N_CLUES, np.int64), cells)


@inlined
def _list_clues(rows: Ints, keys: Ints, standings: Array, row: int, clues: Ints) -> None:
    """For a row that is no edge. Nothing is read beyond the edges of its text."""
    before, after = row - 1, row + 1
    far = after + (get(rows, after, CLASS) != EDGE)
    farther = far + (get(rows, far, CLASS) != EDGE)
    back = before - (get(rows, before, CLASS) != EDGE)
    first, own, following = get(keys, before, ONE), get(keys, row, ONE), get(keys, after, ONE)
    left, right = get(standings, row, TWO), get(standings, after, TWO)
    # Weights of one key for different rows lie side by side, so that they are fetched together.
    clues[0], clues[1], clues[2] = first ^ 4, own, following ^ 8
    clues[3], clues[4] = get(keys, row, TWO), get(keys, after, TWO) ^ 4
    clues[5] = mix(first, following)
    kinds = get(rows, before, CLASS) << 8 | get(rows, row, CLASS) << 4 | get(rows, after, CLASS)
    clues[6] = mix(1, kinds)
    repeats = (own == get(keys, back, ONE)) + 2 * (own == first) + 4 * (own == following)
    clues[7] = mix(2, repeats + 8 * (own == get(keys, far, ONE)))
    clues[8] = own ^ (16 + 4 * (left > 0) + 8 * (right > 0))
    earlier, later = get(standings, before, TWO), get(standings, far, TWO)
    clues[9] = mix(3, left << 8 | right << 4 | (earlier > 0) << 1 | (later > 0))
    clues[10], clues[11] = mix(4, left << 4 | earlier), mix(5, right << 4 | later)
    ends, holds, begins = (
        get(standings, row, THREE),
        get(standings, after, THREE),
        get(standings, far, THREE),
    )
    clues[12], clues[13] = mix(6, ends << 4 | right), mix(7, begins << 4 | left)
    clues[14] = mix(8, holds)
    clues[15] = mix(9, get(standings, row, FOUR) << 4 | get(standings, farther, FOUR))
    clues[16] = mix(10, get(standings, after, FOUR) << 4 | get(standings, far, FOUR))
    # A unit often makes a prefix or a suffix only beside a whole word.
    word_before, word_after = 0 < earlier < 7, 0 < later < 7
    clues[17] = own ^ (32 + 4 * word_before + 8 * word_after)
    clues[18] = following ^ (48 + 4 * (0 < left < 7) + 8 * word_after)
    clues[19] = first ^ (64 + 4 * word_before + 8 * (0 < right < 7))
    clues[20] = own ^ (128 + 4 * get(rows, before, CLASS))
    clues[21] = own ^ (192 + 4 * get(rows, after, CLASS))
    habit = get(standings, row, ONE)
    previous, coming = get(standings, before, ONE), get(standings, after, ONE)
    two_back, two_on = get(standings, back, ONE), get(standings, far, ONE)
    # Units that are mostly seen in long words, as those of foreign names are, run together.
    in_long_words = previous >> 6 << 8 | habit >> 6 << 6 | coming >> 6 << 4
    clues[22] = mix(16, in_long_words | (left > 0) << 1 | (right > 0))
    clues[23] = mix(17, in_long_words | two_back >> 6 << 2 | two_on >> 6)
    habit, previous, coming = habit & 63, previous & 63, coming & 63
    clues[24] = mix(11, previous << 16 | habit << 4 | left)
    clues[25] = mix(12, coming << 16 | habit << 4 | right)
    clues[26] = mix(13, previous << 16 | habit << 8 | coming)
    clues[27] = mix(14, habit << 8 | earlier << 4 | later)
    clues[28] = mix(15, (two_back & 63) << 8 | two_on & 63)


@lean_kernel
def _add_clues(rows: Ints, keys: Ints, weights: Array, clues: Ints, cells: Array) -> None:
    for row in range(len(rows)):
        if rows[row, CLASS] != EDGE:
            _list_clues(rows, keys, cells, row, clues)
            for position in range(4):
                cells[row, BY_POSITION + position] += weight_of(weights, clues, position)


@lean_kernel
def descend(
    order: Ints,
    rows: Ints,
    keys: Ints,
    standings: Array,
    answers: Ints,
    state: Array,
    rate: float,
    shares: Floats,
    clues: Ints,
) -> None:
    """One pass of training over the rows in `order`."""
    for row in order:
        _list_clues(rows, keys, standings, row, clues)
        total = 0.0
        for position in range(4):
            shares[position] = np.exp(weight_so_far(state, clues, position))
            total += shares[position]
        for position in range(4):
            error = shares[position] / total - (position == answers[row])
            correct(state, clues, position, error, rate)
