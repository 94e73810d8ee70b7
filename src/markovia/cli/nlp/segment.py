"""`markovia segment`."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Annotated

from cyclopts import App, Parameter

import markovia as mk
from markovia.cli.nlp import corpora
from markovia.cli.nlp.corpora import Dictionary, Encoding, Format, ModelOutput, Output
from markovia.cli.printing import print_result, to_json, wants_json
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format
from markovia.io.streams import stream_lines

command = App(name="segment", help="Split text that has no spaces, such as Chinese, into words.")

Model = Annotated[str, Parameter(help="A file made by `markovia segment train`.")]
Corpus = Annotated[
    str, Parameter(help="CoNLL-U, word/TAG text or words between spaces; - is standard input.")
]


@command.command(sort_key=1)
def train(
    *files: Corpus,
    output: ModelOutput,
    dictionary: Dictionary = None,
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Train a segmenter on segmented text."""
    check_format(output, "a model", ".json")
    check_writable(output, *files, dictionary)
    words = mk.read_dictionary(dictionary) if dictionary else []
    sentences = corpora.read_sentences(files, format, encoding)
    corpora.save_trained(mk.Segmenter.train(sentences, words), output, sentences)


@command.command(sort_key=2)
def apply(
    model: Model,
    file: str = "-",
    /,
    *,
    output: Output = None,
    dictionary: Dictionary = None,
    separator: Annotated[str, Parameter(allow_leading_hyphen=True)] = " ",
    encoding: Encoding = None,
) -> None:
    """Segment each line of a text. With --json, each line gives its words and their offsets.

    Args:
        file: Raw text; by default, standard input.
        separator: What to put between two words, unless the text has white space there.
    """
    check_format(output, "text", ".txt")
    check_writable(output, model, file, dictionary)
    segmenter = corpora.load_segmenter(model, dictionary)

    def job(lines: list[str]) -> Iterable[str]:
        for line, words in zip(lines, segmenter.segment_all(lines), strict=True):
            yield (_record(words) if wants_json() else _separated(line, words, separator)) + "\n"

    corpora.stream_output(stream_lines(file, encoding), file, output, job)


@command.command(sort_key=3)
def evaluate(
    model: Model,
    /,
    *files: Corpus,
    dictionary: Dictionary = None,
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Word precision, recall and F1 on segmented text."""
    segmenter = corpora.load_segmenter(model, dictionary)
    score = segmenter.evaluate(corpora.read_sentences(files, format, encoding))
    print_result(vars(score), str(score))


def _record(words: list[str]) -> str:
    offsets = list(pairwise(accumulate(map(len, words), initial=0)))
    return to_json({"words": words, "offsets": offsets})


def _separated(line: str, words: list[str], separator: str) -> str:
    if line.split(maxsplit=1) == [line]:
        return separator.join(words)
    return "".join(
        word if word.isspace() or following.isspace() else word + separator
        for word, following in pairwise([*words, " "])
    )
