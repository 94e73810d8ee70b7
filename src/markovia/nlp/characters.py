"""Text as an array of encoded characters, each with its kind and its folded form.

A character's code is `fold << 8 | flags | kind`. Folding removes differences of case and width,
so that a model trained on `,` knows `，`.
"""

import sys
import unicodedata
from collections.abc import Sequence, Sized

import numpy as np

from markovia.core.types import Array, Ints

SPACE, CASED, DIGIT, NUMERAL, LETTER, PUNCTUATION, SYMBOL, FLAG, MARK, JOINER = range(1, 11)
"""Kinds. A LETTER has no case, a NUMERAL is such as 三, and a FLAG is half of a flag emoji."""
KIND, UPPER, ALIAS = 15, 16, 32
"""Masks of a code. ALIAS is set on punctuation that is written differently from its fold."""

_ALIASES = dict(zip("。｡“”„「」‘’『』", '.."""""\'\'\'\'', strict=True))
_codes = np.zeros(sys.maxunicode + 1, np.int32)
"""A cache, filled as characters are met: encoding all of Unicode would take a second."""


def text_of(points: Array) -> str:
    return str(points.data, "utf-32-le", "surrogatepass")


def encode(texts: Sequence[str]) -> tuple[Array, Array, Ints]:
    """The code points and the character codes of the texts end to end, and each text's length."""
    # Of its codecs Python finds this one fastest. It writes a byte order mark first.
    points = np.frombuffer("".join(texts).encode("utf-32", "surrogatepass"), np.int32, -1, 4)
    codes = _codes.take(points)
    if np.count_nonzero(codes) < len(codes):
        for point in np.unique(points[codes == 0]).tolist():
            _codes[point] = _code_of(chr(point))
        codes = _codes.take(points)
    return points, codes, lengths_of(texts)


def lengths_of(items: Sequence[Sized]) -> Ints:
    return np.fromiter(map(len, items), np.int64, len(items))


def _code_of(character: str) -> int:
    normal = unicodedata.normalize("NFKC", character)
    plain = _ALIASES.get(character, normal if len(normal) == 1 else character)
    fold, kind = plain.lower()[0], _kind(character)
    alias = kind == PUNCTUATION and fold != character and character != "．"
    return ord(fold) << 8 | UPPER * (fold != plain) | ALIAS * alias | kind


def _kind(character: str) -> int:
    point, category = ord(character), unicodedata.category(character)
    skin_tone, flag_tag = 0x1F3FB <= point <= 0x1F3FF, 0xE0020 <= point <= 0xE007F
    if character.isspace():
        return SPACE
    if character == "\N{ZERO WIDTH JOINER}":
        return JOINER
    if category[0] == "M" or skin_tone or flag_tag or character == "\N{ZERO WIDTH NON-JOINER}":
        return MARK
    if 0x1F1E6 <= point <= 0x1F1FF:
        return FLAG
    if category in ("Lu", "Ll", "Lt"):
        return CASED
    if category == "Nd":
        return DIGIT
    if character.isnumeric():
        return NUMERAL
    # Planes 2 and 3 are kept for ideographs, some of them newer than this Python's tables.
    if category[0] == "L" or point >> 16 in (2, 3):
        return LETTER
    return PUNCTUATION if category[0] == "P" else SYMBOL
