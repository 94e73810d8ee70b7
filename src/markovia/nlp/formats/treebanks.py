"""Files of sentences: CoNLL-U, `word/TAG` text, and words between spaces."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, TypeAlias, get_args

from markovia.core.errors import UnknownNameError
from markovia.core.notes import option
from markovia.io.atomic import write_text
from markovia.io.streams import PathLike, name_of, read_text, suffix_of
from markovia.nlp.formats.conllu import conllu_text, field_index, parse_conllu
from markovia.nlp.sentences import Sentence, as_list

Format: TypeAlias = Literal["conllu", "tagged", "words"]

_CONLLU_LINE = re.compile(r"\s*\d+(?:[-.]\d+)?(?:(?:\t[^\t]*){9}|(?:\s+\S+){8}\s+_\s*$)")
"""A line whose tabs have become spaces matches too, so that it is refused and not misread."""
_TAGGED_WORD = re.compile(r".+/[^/]+")
_COMPOUND_END = re.compile(r"(.+/\w+)\]\w+")
_MAX_PREAMBLE = 1000
_DICTIONARY_ENTRY = re.compile(r"(\S+) \d+ [a-z]+|((?=\S*[^\0-\u2e7f])\S+)(?: \d+| [a-z]{1,3})")


def read_treebank(
    path: PathLike,
    format: Format | None = None,
    *,
    column: str = "upos",
    encoding: str | None = None,
) -> list[Sentence]:
    """The sentences of a file, ready to train or evaluate a `Tagger` or a `Segmenter`.

    Args:
        format: "conllu", "tagged" (`word/TAG`) or "words" (between spaces); by default, whichever
            the file looks like. The last two have a sentence on each line.
        column: where CoNLL-U has the tags: "upos", "xpos" or "feats".

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "tiny.conllu")
    ...     write_treebank([[("Time", "NOUN"), ("flies", "VERB")]], path)
    ...     read_treebank(path)
    [Sentence(words=['Time', 'flies'], tags=['NOUN', 'VERB'])]
    """
    text = read_text(path, encoding)
    lines = text.removesuffix("\n").split("\n") if text else []
    if format is None:
        format = "conllu" if detect_conllu(lines, path)[0] else _text_format(lines, path)
    return list(parse(lines, path, format, column))


def write_treebank(
    sentences: Iterable[Any], path: PathLike, format: Format | None = None, *, column: str = "upos"
) -> None:
    """Write sentences, each a `Sentence`, a list of (word, tag) pairs or a list of words.

    The format is by default CoNLL-U if the name ends in .conllu, and otherwise `word/TAG`, or
    words where there are no tags.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_treebank([[("Time", "NOUN"), ("flies", "VERB")]], f"{folder}/tagged.txt")
    ...     pathlib.Path(folder, "tagged.txt").read_text().split()
    ['Time/NOUN', 'flies/VERB']
    """
    corpus = list(map(_as_sentence, as_list(sentences, "the sentences", "a list of sentences")))
    tagged = any(tag is not None for sentence in corpus for tag in sentence.tags)
    format = format or format_by_suffix(path) or ("tagged" if tagged else "words")
    with write_text(path) as stream:
        stream.writelines(sentence_text(sentence, format, column) for sentence in corpus)


def read_dictionary(path: PathLike, *, encoding: str | None = None) -> list[str]:
    """The words of a file that has one on each line, for `Segmenter.with_dictionary`.

    Whatever follows a tab is left out, and so are the frequency and tag of a line written for
    jieba (`云计算 5 n`). Any other space is part of the word.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "words.txt")
    ...     _ = path.write_text("云计算 5 n\\nNew York\\n", "utf-8")
    ...     read_dictionary(path)
    ['云计算', 'New York']
    """
    words = []
    for line in read_text(path, encoding).split("\n"):
        word, tab, _ = line.lstrip().partition("\t")
        entry = None if tab else _DICTIONARY_ENTRY.fullmatch(" ".join(word.split()))
        words.append(entry[1] or entry[2] if entry else word.strip())
    return list(filter(None, words))


def format_by_suffix(path: PathLike | None) -> Format | None:
    return "conllu" if suffix_of(path or "") == ".conllu" else None


def detect_conllu(lines: Iterable[str], path: PathLike) -> tuple[bool, Iterator[str]]:
    """Whether the lines are CoNLL-U, by the first that is no comment; and all of them again."""
    rest, head = iter(lines), [""]
    for line in islice(rest, _MAX_PREAMBLE):
        head.append(line)
        if line.strip() and not line.lstrip().startswith("#"):
            break
    return bool(format_by_suffix(path) or _CONLLU_LINE.match(head[-1])), chain(head[1:], rest)


def detect_tagged(lines: Iterator[str], tags: Iterable[Any]) -> tuple[bool, Iterator[str]]:
    """Whether the first line is all word/TAG with these tags; and all the lines again."""
    head, names = list(islice(lines, 1)), set(map(str, tags))
    tokens = [token.rpartition("/") for line in head for token in line.split()]
    is_tagged = bool(tokens) and all(word and tag in names for word, _, tag in tokens)
    return is_tagged, chain(head, lines)


def parse(lines: Iterable[str], path: PathLike, format: Format, column: str) -> Iterator[Sentence]:
    """The sentences in the lines of the file `path`, one at a time."""
    name, field = name_of(path), field_index(column)
    if _known_format(format) == "conllu":
        yield from parse_conllu(lines, name, field)
        return
    for number, line in enumerate(lines, 1):
        words, place = line.split(), f"{name}, line {number}"
        if format == "tagged":
            yield _tagged_sentence(words, place)
        else:
            yield Sentence(words, [None] * len(words), (), place)


def sentence_text(sentence: Sentence, format: Format, column: str) -> str:
    """One sentence as it is written, with its line end. What would be misread is refused."""
    if _known_format(format) == "conllu":
        return conllu_text(sentence, field_index(column))
    tokens = sentence.words
    if format == "tagged":
        for tag in set(sentence.tags):
            if tag is None or tag == "" or "/" in str(tag):
                raise ValueError(f"word/TAG text cannot hold the tag {tag!r:.40}; write CoNLL-U")
        tokens = [f"{word}/{tag}" for word, tag in sentence]
    line = " ".join(tokens)
    if line.split() != list(tokens) or "" in sentence.words:
        token = next((token for token in tokens if token.split() != [token]), "")
        raise ValueError(f"{token!r:.40} is empty or has white space, so it needs CoNLL-U")
    return line + "\n"


def _known_format(format: str) -> str:
    if format not in get_args(Format):
        raise UnknownNameError("format", format, get_args(Format))
    return format


def _text_format(lines: list[str], path: PathLike) -> Format:
    sample = [line.strip() for line in islice(filter(str.strip, lines), 200)]
    tokens = [token for line in sample for token in line.split(maxsplit=100)[:100]]
    if 2 * sum(_TAGGED_WORD.fullmatch(token) is not None for token in tokens) > len(tokens):
        return "tagged"
    if len({line.count("\t") for line in sample}) == 1 and "\t" in sample[0]:
        raise ValueError(
            f"{name_of(path)} has columns between tabs, but not the 10 of CoNLL-U; "
            f"if each line is a sentence, set {option('format')} to words"
        )
    return "words"


def _tagged_sentence(tokens: list[str], place: str) -> Sentence:
    words: list[str] = []
    tags, opened = [], None
    for token in tokens:
        if not _TAGGED_WORD.fullmatch(token):
            raise ValueError(f"{place}: {token!r:.40} is not written as word/TAG")
        if token[0] == "[" and token[1] != "/":
            opened = len(words)
        # The People's Daily corpus brackets its compound names: [中央/n 电台/n]nt.
        compound = _COMPOUND_END.fullmatch(token) if opened is not None else None
        word, _, tag = (compound[1] if compound else token).rpartition("/")
        words.append(word)
        tags.append(tag)
        if compound and opened is not None:
            words[opened], opened = words[opened][1:], None
    return Sentence(words, tags, (), place)


def _as_sentence(sentence: Any) -> Sentence:
    if isinstance(sentence, Sentence):
        return sentence
    items = as_list(sentence, "a sentence", "a list of words or of (word, tag) pairs")
    pairs = [(item, None) if isinstance(item, str) else item for item in items]
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise ValueError(f"{pair!r:.40} is neither a word nor a (word, tag) pair")
    return Sentence([word for word, _ in pairs], [tag for _, tag in pairs])
