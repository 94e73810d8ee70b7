"""CoNLL-U, the format of Universal Dependencies: ten fields for each word, between tabs."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from markovia.core.errors import UnknownNameError
from markovia.nlp.sentences import Sentence

_FIELDS = {"upos": 3, "xpos": 4, "feats": 5}
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
"""The ID of a multiword range or of an empty node."""


def field_index(column: str) -> int:
    """The index, among a line's fields, of a column of tags."""
    if column.lower() not in _FIELDS:
        raise UnknownNameError("column", column, _FIELDS)
    return _FIELDS[column.lower()]


def parse_conllu(lines: Iterable[str], name: str, field: int) -> Iterator[Sentence]:
    """Each sentence of the file `name`, as soon as the empty line after it is read."""
    block: list[str] = []
    words: list[str] = []
    tags: list[str | None] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if not line.strip():
            if block:
                yield Sentence(words, tags, tuple(block), f"{name}, line {number - len(block)}")
                block, words, tags = [], [], []
            continue
        block.append(line)
        if line.lstrip().startswith("#"):
            continue
        fields = line.strip().split("\t")
        if len(fields) != 10:
            problem = f"CoNLL-U has 10 fields between tabs, but {line!r:.60} has {len(fields)}"
            raise ValueError(f"{name}, line {number}: {problem}")
        if fields[0] == str(len(words) + 1):
            words.append(fields[1])
            tag = fields[field].strip()
            # Among features, "_" says that the word has none, which is worth predicting.
            tags.append(None if tag in ("_", "") and field != _FIELDS["feats"] else tag)
        elif not _NOT_A_WORD.fullmatch(fields[0]):
            raise ValueError(
                f"{name}, line {number}: the ID is {fields[0]!r:.20} where {len(words) + 1} is "
                "due; words count from 1, and an empty line ends each sentence"
            )


def segmented_sentence(tokens: list[str]) -> Sentence:
    """A segmenter's words without the white space, which `SpaceAfter` records instead."""
    pairs = [pair for pair in pairwise([*tokens, " "]) if not pair[0].isspace()]
    notes = ("_" if following.isspace() else "SpaceAfter=No" for _, following in pairs)
    lines = (str(number) + "\t_" * 8 + "\t" + note for number, note in enumerate(notes, 1))
    text = " ".join("".join(tokens).split())
    words = [word for word, _ in pairs]
    return Sentence(words, [None] * len(words), (f"# text = {text}", *lines) if words else ())


def conllu_text(sentence: Sentence, field: int) -> str:
    """The sentence's lines and the empty one after them. The format has no empty sentence."""
    blank = (f"{number}" + "\t_" * 9 for number in range(1, len(sentence) + 1))
    rows = [line.strip().split("\t") for line in sentence.lines or blank]
    written = list(sentence.lines) or [""] * len(rows)
    word_lines = [at for at, row in enumerate(rows) if row[0].isdecimal()]
    if len(word_lines) != len(sentence):
        raise ValueError(f"a sentence has {len(sentence)} words, but lines for {len(word_lines)}")
    for at, (word, tag) in zip(word_lines, sentence, strict=True):
        rows[at][1], rows[at][field] = word, "_" if tag is None else str(tag)
        written[at] = line = "\t".join(rows[at])
        if not word or line.count("\t") != 9 or "\n" in line or "\r" in line:
            raise ValueError(f"CoNLL-U cannot hold the word {word!r:.40} with the tag {tag!r:.40}")
    return "\n".join(written) + "\n\n" if written else ""
