"""`markovia tag`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from markovia.cli.nlp import shared
from markovia.cli.nlp.shared import Dictionary, Encoding, Format, ModelOutput
from markovia.cli.options import Output
from markovia.cli.printing import emit, to_json, wants_json

if TYPE_CHECKING:
    from markovia.nlp.sentences import Sentence
    from markovia.nlp.tagger.model import Tagger

command = App(name="tag", help="Tag words with their parts of speech.")

Column = Annotated[
    Literal["upos", "xpos", "feats"],
    Parameter(help="The CoNLL-U column to learn; by default, upos. The model remembers it."),
]


@command.command(sort_key=1)
def train(
    *files: str,
    output: ModelOutput,
    column: Column = "upos",
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Learn a tagger from tagged sentences.

    Args:
        files: CoNLL-U or word/TAG text; - is standard input.
    """
    from markovia.io.atomic import check_writable
    from markovia.nlp.tagger.model import Tagger

    check_writable(output, *files)
    sentences = shared.read_sentences(files, format, encoding, column)
    reading = None if column == "upos" else {"column": column}
    shared.save_trained(Tagger.train(sentences), output, sentences, reading)


@command.command(sort_key=2)
def apply(
    model: str,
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
        model: A file made by `markovia tag train`.
        file: CoNLL-U, or a line of words or of word/TAG for each sentence (or standard input).
        output: The file to write; by default, standard output.
        segmenter: A model that first cuts each line of raw text into words.
        to: The output's format; by default, CoNLL-U for CoNLL-U and otherwise word/TAG.
        probabilities: Write JSON, with the probability of each word's tag.
    """
    from markovia.io.atomic import check_writable
    from markovia.io.lines import stream_lines
    from markovia.nlp.formats import treebanks
    from markovia.nlp.formats.conllu import segmented_sentence

    if dictionary and not segmenter:
        raise ValueError("--dictionary is for raw text, which needs --segmenter")
    check_writable(output, model, file, segmenter, dictionary)
    tagger, column = _load(model)
    cutter = shared.load_segmenter(segmenter, dictionary) if segmenter else None
    is_conllu, lines = treebanks.detect_conllu(stream_lines(file, encoding), file)
    if not (format or is_conllu or cutter):
        is_tagged, lines = treebanks.detect_tagged(lines, tagger.tags)
        format = "tagged" if is_tagged else None
    format = format or ("conllu" if is_conllu else "words")
    if cutter and format != "words":
        raise ValueError(f"--segmenter is for raw text, but the input is {format}")
    written = to or treebanks.format_named_by(output)
    written = written or ("conllu" if format == "conllu" else "tagged")

    def job(batch: list[Any]) -> Iterable[str]:
        if cutter:
            batch = list(map(segmented_sentence, cutter.segment_all(batch)))
        for sentence, tags in zip(batch, tagger.tag_all(batch), strict=True):
            tagged = sentence.with_tags(tags)
            if wants_json() or probabilities:
                yield _record(tagged, tagger if probabilities else None) + "\n"
            else:
                yield treebanks.sentence_text(tagged, written, column)

    items = lines if cutter else treebanks.parse(lines, file, format, column)
    shared.write_as_ready(items, file, output, job)


@command.command(sort_key=3)
def evaluate(model: str, /, *files: str, format: Format = None, encoding: Encoding = None) -> None:
    """Accuracy on known and unknown words, and the commonest confusions.

    Args:
        model: A file made by `markovia tag train`.
        files: CoNLL-U or word/TAG text; - is standard input.
    """
    tagger, column = _load(model)
    score = tagger.evaluate(shared.read_sentences(files, format, encoding, column))
    confusions = [
        {"right": right, "given": given, "count": count}
        for (right, given), count in score.confusions.items()
    ]
    emit(vars(score) | {"confusions": confusions}, str(score))


def _load(path: str) -> tuple["Tagger", str]:
    tagger, reading = shared.load_model(path, "Tagger", "markovia tag")
    return tagger, str(reading.get("column", "upos"))


def _record(sentence: "Sentence", tagger: "Tagger | None") -> str:
    record: dict[str, Any] = {"words": sentence.words, "tags": sentence.tags}
    if tagger:
        columns = [tagger.tags.position(tag, "tag") for tag in sentence.tags]
        record["probabilities"] = tagger.probabilities(sentence)[range(len(columns)), columns]
    return to_json(record)
