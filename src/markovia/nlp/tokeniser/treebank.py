"""The running text that a treebank was made from, with its token and sentence boundaries."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from markovia.core.types import Ints
from markovia.nlp.characters import lengths_of
from markovia.nlp.formats.conllu import starts_paragraph, written_tokens
from markovia.nlp.sentences import Sentence

_MAX_SENTENCES = 10
"""In one paragraph, so that a treebank that marks none still shows how a paragraph ends."""
_UNSPACED_SCRIPTS = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
"""Thai, Lao, Tibetan, Burmese, Khmer, kana and ideographs."""
_JOINS_PREVIOUS = re.compile(r"[.,;:!?…%)\]}”’»]+|[-/]|''?|['’][^\W\d]{1,2}|n['’]t", re.IGNORECASE)
_JOINS_NEXT = re.compile(r"[(\[{“‘«¿¡$£#/-]|``?|(?:[^\W\d]|qu)['’]", re.IGNORECASE)


class RunningText(NamedTuple):
    """Paragraphs, each with a line break after it, and offsets into them laid end to end."""

    paragraphs: list[str]
    token_stops: Ints
    sentence_stops: Ints


def is_written_without_spaces(sentences: Sequence[Sentence]) -> bool:
    sample = sentences[:: len(sentences) // 200 + 1]
    letters = "".join(filter(str.isalpha, "".join(chain(*(each.words for each in sample)))))
    return 2 * len(_UNSPACED_SCRIPTS.findall(letters)) > len(letters)


def running_text(sentences: Sequence[Sentence], has_spaces: bool) -> RunningText:
    """The text with the spacing that the treebank records, or else with the usual spacing."""
    written = [written_tokens(sentence) if has_spaces else sentence.words for sentence in sentences]
    if has_spaces and not any(map(_records_spacing, written)):
        written = list(map(_usual_spacing, written))
    paragraphs: list[list[str]] = []
    size = 0
    for sentence, tokens in zip(sentences, written, strict=True):
        if not paragraphs or size == _MAX_SENTENCES or starts_paragraph(sentence):
            paragraphs.append([])
            size = 0
        paragraphs[-1] += tokens
        size += 1
    for tokens in paragraphs:
        tokens[-1] += "\n"
    token_stops = lengths_of(list(chain(*paragraphs))).cumsum()
    sentence_stops = token_stops[np.cumsum(list(map(len, written))) - 1]
    return RunningText(list(map("".join, paragraphs)), token_stops, sentence_stops)


def _records_spacing(tokens: list[str]) -> bool:
    """Whether any punctuation is joined to the token before it. Multiword tokens prove nothing."""
    pairs = pairwise(tokens)
    return any(token[-1:] != " " and following[:1] in ".,!?" for token, following in pairs)


def _usual_spacing(tokens: list[str]) -> list[str]:
    """The tokens without the spaces that are not typed around punctuation and clitics."""
    spaced, is_quoting = [], False
    for token, following in pairwise([*tokens, ""]):
        word, following = token.rstrip(), following.rstrip()
        is_quoting ^= word == '"'
        is_at_quote = is_quoting and '"' in (word, following)
        is_joined = _JOINS_NEXT.fullmatch(word) or _JOINS_PREVIOUS.fullmatch(following)
        spaced.append(word if following and (is_joined or is_at_quote) else token)
    return spaced
