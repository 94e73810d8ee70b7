"""`markovia tag`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import markovia as mk
from markovia.cli.nlp import corpora
from markovia.cli.nlp.corpora import Dictionary, Encoding, Format, ModelOutput, Output
from markovia.cli.printing import print_result, to_json, wants_json
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format
from markovia.io.streams import stream_lines
from markovia.nlp.formats import treebanks
from markovia.nlp.formats.conllu import segmented_sentence

command = App(name="tag", help="Tag words with their parts of speech.")

Model = Annotated[str, Parameter(help="A file made by `markovia tag train`.")]
Corpus = Annotated[str, Parameter(help="CoNLL-U or word/TAG text; - is standard input.")]
Column = Annotated[
    Literal["upos", "xpos", "feats"],
    Parameter(help="The CoNLL-U column to learn; by default, upos. The model remembers it."),
]


@command.command(sort_key=1)
def train(
    *files: Corpus,
    output: ModelOutput,
    column: Column = "upos",
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Train a tagger on tagged sentences."""
    check_format(output, "a model", ".json")
    check_writable(output, *files)
    sentences = corpora.read_sentences(files, format, encoding, column)
    reading = None if column == "upos" else {"column": column}
    corpora.save_trained(mk.Tagger.train(sentences), output, sentences, reading)


@command.command(sort_key=2)
def apply(
    model: Model,
    file: str = "-",
    /,
    *,
    output: Output = None,
    segmenter: str | None = None,
    dictionary: Dictionary = None,
    to: Literal["conllu", "tagged"] | None = None,
    probabilities: bool = False,
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Tag a text. With --json, each sentence gives a line of its words and tags.

    Args:
        file: CoNLL-U, or a line of words or of word/TAG for each sentence (or standard input).
        segmenter: A model that first splits each line of raw text into words.
        to: The output's format; by default, CoNLL-U for CoNLL-U and otherwise word/TAG.
        probabilities: Write JSON, with the posterior probability of each word's tag.
    """
    if dictionary and not segmenter:
        raise ValueError("--dictionary is for raw text, which needs --segmenter")
    check_format(output, "text", ".txt", ".tsv")
    check_writable(output, model, file, segmenter, dictionary)
    tagger, column = _load(model)
    splitter = corpora.load_segmenter(segmenter, dictionary) if segmenter else None
    is_conllu, lines = treebanks.detect_conllu(stream_lines(file, encoding), file)
    if not (format or is_conllu or splitter):
        is_tagged, lines = treebanks.detect_tagged(lines, tagger.tags)
        format = "tagged" if is_tagged else None
    format = format or ("conllu" if is_conllu else "words")
    if splitter and format != "words":
        raise ValueError(f"--segmenter is for raw text, but the input is {format}")
    output_format = to or treebanks.format_by_suffix(output)
    output_format = output_format or ("conllu" if format == "conllu" else "tagged")

    def job(batch: list[Any]) -> Iterable[str]:
        if splitter:
            batch = list(map(segmented_sentence, splitter.segment_all(batch)))
        for sentence, tags in zip(batch, tagger.tag_all(batch), strict=True):
            tagged = sentence.with_tags(tags)
            if wants_json() or probabilities:
                yield _record(tagged, tagger if probabilities else None) + "\n"
            else:
                yield treebanks.sentence_text(tagged, output_format, column)

    items = lines if splitter else treebanks.parse(lines, file, format, column)
    corpora.stream_output(items, file, output, job)


@command.command(sort_key=3)
def evaluate(
    model: Model, /, *files: Corpus, format: Format = None, encoding: Encoding = None
) -> None:
    """Accuracy on known and unknown words, and the commonest confusions."""
    tagger, column = _load(model)
    score = tagger.evaluate(corpora.read_sentences(files, format, encoding, column))
    confusions = [
        {"right": gold, "given": predicted, "count": count}
        for (gold, predicted), count in score.confusions.items()
    ]
    print_result(vars(score) | {"confusions": confusions}, str(score))


def _load(path: str) -> tuple["mk.Tagger", str]:
    tagger, reading = corpora.load_model(path, "Tagger", "markovia tag")
    return tagger, str(reading.get("column", "upos"))


def _record(sentence: "mk.Sentence", tagger: "mk.Tagger | None") -> str:
    record: dict[str, Any] = {"words": sentence.words, "tags": sentence.tags}
    if tagger:
        columns = [tagger.tags.position(tag, "tag") for tag in sentence.tags]
        record["probabilities"] = tagger.probabilities(sentence)[range(len(columns)), columns]
    return to_json(record)
