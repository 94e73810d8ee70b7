"""CoNLL-U, the format of Universal Dependencies: ten fields for each word, between tabs."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile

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


def starts_paragraph(sentence: Sentence) -> bool:
    return any(comment.startswith(("# newpar", "# newdoc")) for comment in _comments(sentence))


def written_tokens(sentence: Sentence) -> list[str]:
    """The sentence as it was written: each token, with a space after it unless it had none.

    The spacing is that of `# text`, or else of `SpaceAfter=No`. A multiword token gives its words
    if they spell it, as in `did|n't`, and otherwise itself, as with French `du`.
    """
    texts = (line[8:] for line in _comments(sentence) if line.startswith("# text ="))
    tokens = _spaced_as(next(texts, sentence.text), sentence.words) or _tokens_in_lines(sentence)
    return tokens or [word + " " for word in sentence.words]


def _comments(sentence: Sentence) -> Iterator[str]:
    return takewhile(lambda line: line.startswith("#"), sentence.lines)


def _spaced_as(text: str, words: list[str]) -> list[str]:
    """The words with the spaces that follow them in a text; none, if they do not spell it."""
    text, tokens, start = " ".join(text.split()) + " ", [], 0
    if text.replace(" ", "") != "".join(words):
        return []
    for word in words:
        stop = start + len(word)
        stop += text[stop : stop + 1] == " "
        tokens.append(text[start:stop])
        start = stop
    return tokens


def _tokens_in_lines(sentence: Sentence) -> list[str]:
    tokens: list[str] = []
    next_word = 1
    for line in sentence.lines:
        number, _, rest = line.strip().partition("\t")
        first, _, last = number.partition("-")
        if first != str(next_word):
            continue
        form, stop = rest.partition("\t")[0], max(int(last or first), next_word)
        words = sentence.words[next_word - 1 : stop]
        tokens += words if words and "".join(words) == form else [form]
        tokens[-1] += "" if "SpaceAfter=No" in rest else " "
        next_word = stop + 1
    return tokens


def _new_lines(sentence: Sentence) -> Iterator[str]:
    """Lines, still without words and tags, for a sentence that did not come from CoNLL-U."""
    if sentence.text:
        yield "# text = " + " ".join(sentence.text.split())
    for number, token in enumerate(written_tokens(sentence), 1):
        yield str(number) + "\t_" * 8 + ("\t_" if token.endswith(" ") else "\tSpaceAfter=No")


def conllu_text(sentence: Sentence, field: int) -> str:
    """The sentence's lines and the empty one after them. The format has no empty sentence."""
    written = list(sentence.lines or _new_lines(sentence))
    rows = [line.strip().split("\t") for line in written]
    word_lines = [at for at, row in enumerate(rows) if row[0].isdecimal()]
    if len(word_lines) != len(sentence):
        raise ValueError(f"a sentence has {len(sentence)} words, but lines for {len(word_lines)}")
    for at, (word, tag) in zip(word_lines, sentence, strict=True):
        rows[at][1], rows[at][field] = word, "_" if tag is None else str(tag)
        written[at] = line = "\t".join(rows[at])
        if not word or line.count("\t") != 9 or "\n" in line or "\r" in line:
            raise ValueError(f"CoNLL-U cannot hold the word {word!r:.40} with the tag {tag!r:.40}")
    return "\n".join(written) + "\n\n" if written else ""
