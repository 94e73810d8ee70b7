"""Sentence boundaries, among the gaps between the tokens of a paragraph.

The rule ends a sentence at a full stop, a question mark or an exclamation mark, after any closing
quotes and brackets, unless a lower-case letter follows. Saved models depend on the rule, and on how
each feature is computed.
"""

from typing import NamedTuple

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.nlp.characters import CASED, KIND, PUNCTUATION, SPACE, SYMBOL, UPPER
from markovia.nlp.tables import mix
from markovia.nlp.tagger.features import ENDING, LOWER, PLAIN, SHAPE, hashed_words
from markovia.nlp.tokeniser.classifier import Gaps
from markovia.nlp.tokeniser.patterns import CLOSING_SIGNS, FINAL_SIGNS

_N_FEATURES = 16
_FINAL, _CLOSING = tuple(map(ord, FINAL_SIGNS)), tuple(map(ord, CLOSING_SIGNS))
_MIN_WRAPPED, _MAX_WRAPPED = 45, 120
"""The usual lengths of a line that an editor has wrapped."""
_WRAPPED_LOG_ODDS, _UNWRAPPED_LOG_ODDS = 1.5, 6.0
"""What a line break adds, after a line of such a length and after any other."""


class Tokens(NamedTuple):
    """Paragraphs end to end, as code points and character codes, and where their tokens lie."""

    points: Array
    text: Array
    starts: Ints
    stops: Ints
    offsets: Ints
    """The first token of each paragraph, and then the number of tokens."""


def find_tokens(points: Array, text: Array, lengths: Ints, is_cut: Bools) -> Tokens:
    """Split at the cuts and at white space, with which each paragraph must end."""
    starts, stops = np.empty((2, len(text)), np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    count = _find_tokens(text, lengths, is_cut, starts, stops, offsets)
    return Tokens(points, text, starts[:count], stops[:count], offsets)


def sentence_gaps(tokens: Tokens, is_candidate: Bools) -> Gaps:
    """The gaps after the candidate tokens, but for those that end a paragraph."""
    points, text, starts, stops, offsets = tokens
    is_visible, sizes = text & KIND != SPACE, offsets[1:] - offsets[:-1]
    words = hashed_words(points[is_visible], text[is_visible], stops - starts, sizes)
    places = np.empty(np.count_nonzero(is_candidate), np.int64)
    features, by_rule = np.empty((len(places), _N_FEATURES), np.int32), np.empty(len(places), bool)
    count = _list_gaps(tokens, words.rows, is_candidate, Gaps(places, features, by_rule))
    return Gaps(places[:count], features[:count], by_rule[:count])


def layout_log_odds(tokens: Tokens) -> Floats:
    """For each token, what the layout adds to the log odds that it ends a sentence.

    A line break is evidence. Within a line, only a token that ends in a sign can end a sentence.
    """
    odds = np.empty(len(tokens.starts))
    _weigh_layout(tokens, odds)
    return odds


@lean_kernel
def _find_tokens(
    text: Array, lengths: Ints, is_cut: Bools, starts: Ints, stops: Ints, offsets: Ints
) -> int:
    count = first = 0
    for paragraph, length in enumerate(lengths):
        for at in range(first, first + length):
            if text[at] & KIND == SPACE:
                continue
            if at == first or is_cut[at] or text[at - 1] & KIND == SPACE:
                starts[count] = at
                count += 1
            stops[count - 1] = at + 1
        offsets[paragraph + 1], first = count, first + length
    return count


@lean_kernel
def _weigh_layout(tokens: Tokens, odds: Floats) -> None:
    points, text, starts, stops, _ = tokens
    line_start = 0
    for token in range(len(starts)):
        stop = stops[token]
        odds[token] = 0 if text[stop - 1] & KIND in (PUNCTUATION, SYMBOL) else -np.inf
        for at in range(stop, starts[token + 1] if token + 1 < len(starts) else len(text)):
            if points[at] == ord("\n"):
                is_wrapped = _MIN_WRAPPED <= stop - line_start <= _MAX_WRAPPED
                odds[token] = _WRAPPED_LOG_ODDS if is_wrapped else _UNWRAPPED_LOG_ODDS
                line_start = at + 1


@inlined
def _is_joined(tokens: Tokens, token: int) -> bool:
    """Whether the next token follows with no space between."""
    return bool(tokens.text[tokens.stops[token]] & KIND != SPACE)


@inlined
def _runs_on(tokens: Tokens, token: int) -> bool:
    """Whether more signs follow at once, as in `?!`, or the rest of a word, as in `U.S`."""
    stop = tokens.stops[token]
    is_inner_point = tokens.points[stop - 1] == ord(".") and tokens.text[stop] & KIND == CASED
    return bool(is_inner_point or tokens.points[stop] in _FINAL or tokens.points[stop] in _CLOSING)


@lean_kernel
def _list_gaps(tokens: Tokens, rows: Ints, is_candidate: Bools, gaps: Gaps) -> int:
    points, text, starts, stops, offsets = tokens
    count = 0
    for paragraph in range(len(offsets) - 1):
        has_ended, size = False, 0
        for token in range(offsets[paragraph], offsets[paragraph + 1] - 1):
            start, following = starts[token], starts[token + 1]
            is_final = points[start] in _FINAL and points[stops[token] - 1] in _FINAL
            is_closing = has_ended and points[start] in _CLOSING and _is_joined(tokens, token - 1)
            has_ended = is_final or is_closing
            initial = text[following] & (KIND | UPPER)
            by_rule = has_ended and initial != CASED and not _runs_on(tokens, token)
            size += 1
            if is_candidate[token]:
                gaps.places[count], gaps.by_rule[count] = token, by_rule
                state = _is_joined(tokens, token) + 2 * has_ended + 4 * by_rule
                row = token + 2 * paragraph + 1
                _write_features(rows, row, state, initial, size, gaps.features[count])
                count += 1
            if by_rule:
                size = 0
    return count


@inlined
def _write_features(
    rows: Ints, row: int, state: int, initial: int, size: int, features: Array
) -> None:
    """The features of the gap after a row. `size` counts the tokens since the rule's last end."""
    word, shape = mix(rows[row, PLAIN], state), mix(rows[row, SHAPE], state)
    before, after = rows[row - 1, LOWER], rows[row + 1, PLAIN]
    shape_before, shape_after = rows[row - 1, SHAPE], rows[row + 1, SHAPE]
    keys = (
        mix(state, initial),
        word,
        mix(after, state),
        mix(word, after),
        mix(word, initial),
        mix(word, before),
        mix(shape, shape_after),
        mix(shape, after),
        mix(mix(word, shape_before), initial),
        mix(mix(shape, shape_before), shape_after),
        mix(mix(shape, shape_after), rows[row + 2, SHAPE]),
        mix(mix(state, after), rows[row + 2, LOWER]),
        mix(mix(state, initial), rows[row + 2, LOWER]),
        mix(mix(state, initial), rows[row, ENDING]),
        mix(mix(state, initial), before),
        mix(shape, min(size, 4)),
    )
    for column in range(_N_FEATURES):
        features[column] = mix(column, keys[column])
