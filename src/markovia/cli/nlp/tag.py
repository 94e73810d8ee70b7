"""`markovia tag`."""

from collections.abc import Iterable
from pathlib import Path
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
from markovia.nlp.formats.published import GITHUB, TREEBANKS, published
from markovia.nlp.tokeniser.patterns import unwrapped

command = App(name="tag", help="Tag words with their parts of speech.")

Model = Annotated[
    str, Parameter(help="A file made by `markovia tag train`, or a language that was fetched.")
]
Corpus = Annotated[str, Parameter(help="CoNLL-U or word/TAG text; - is standard input.")]
Column = Annotated[
    Literal["upos", "xpos", "feats"],
    Parameter(help="The CoNLL-U column to learn; by default, upos. The model remembers it."),
]


@command.command(sort_key=0)
def fetch(
    language: Annotated[str, Parameter(help="english or chinese.")], /, *, mirror: str = GITHUB
) -> None:
    """Download a treebank, check it, and train a tagger that the language's name then stands for.

    Args:
        mirror: The address of a server that has the same files under the same paths.
    """
    mk.fetch_tagger(language, mirror=mirror)
    treebank = published(language)
    path, name = str(treebank.tagger_path()), language.lower()
    record = {"model": path, "treebank": treebank.repository, "licence": treebank.licence}
    text = "The tagger for {treebank} ({licence}) is in {model}.".format(**record)
    print_result(record, f"{text}\nTo use it: markovia tag apply {name} FILE")


@command.command(sort_key=1)
def train(
    *files: Corpus,
    output: ModelOutput,
    column: Column = "upos",
    format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Train a tagger, and its tokeniser, on tagged sentences."""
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
    format: Literal["text", "lines", "words", "tagged", "conllu"] | None = None,
    encoding: Encoding = None,
) -> None:
    """Tag a text. With --json, each sentence gives a line of its words and tags.

    Args:
        file: Raw text, CoNLL-U or word/TAG text; by default, standard input.
        segmenter: A model that finds the words, in place of the tagger's own.
        to: The output's format; by default, CoNLL-U for CoNLL-U and otherwise word/TAG.
        probabilities: Write JSON, with the posterior probability of each word's tag.
        format: The input's format: raw text; lines, which is raw text with a sentence on each;
            words, which is already split, with spaces between the words; word/TAG; or CoNLL-U.
    """
    check_format(output, "text", ".txt", ".tsv")
    check_writable(output, model, file, segmenter, dictionary)
    tagger, column = _load(model)
    tokeniser = _tokeniser(tagger, segmenter, dictionary)
    is_conllu, lines = treebanks.detect_conllu(stream_lines(file, encoding), file)
    if not (format or is_conllu or segmenter):
        is_tagged, lines = treebanks.detect_tagged(lines, tagger.tags)
        format = "tagged" if is_tagged else "text"
    if segmenter and format == "words":
        format = "lines"
    format = format or ("conllu" if is_conllu else "lines")
    is_raw = format in ("text", "lines")
    if (segmenter or dictionary) and not is_raw:
        given = "--segmenter" if segmenter else "--dictionary"
        raise ValueError(f"{given} is for raw text, but the input is {format}")
    output_format = to or treebanks.format_by_suffix(output)
    output_format = output_format or ("conllu" if format == "conllu" else "tagged")

    def job(batch: list[Any]) -> Iterable[str]:
        if is_raw:  # An empty line stays one, as an empty sentence.
            texts = tokeniser.split_all(batch, by_line=format == "lines")
            batch = [sentence for text in texts for sentence in text or [mk.Sentence([], [])]]
        for sentence, tags in zip(batch, tagger.tag_all(batch), strict=True):
            tagged = sentence.with_tags(tags)
            if wants_json() or probabilities:
                yield _record(tagged, tagger if probabilities else None) + "\n"
            else:
                yield treebanks.sentence_text(tagged, output_format, column)

    items: Iterable[Any] = lines
    if format != "text" and format != "lines":
        items = treebanks.parse(lines, file, format, column)
    elif format == "text" and not tokeniser.segmenter:
        items = unwrapped(lines)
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
    if (name := path.lower()) in TREEBANKS and not Path(path).is_file():
        path = str(TREEBANKS[name].tagger_path())
        if not Path(path).is_file():
            raise ValueError(f"there is no {name} tagger yet; run `markovia tag fetch {name}`")
    tagger, reading = corpora.load_model(path, "Tagger", "markovia tag")
    return tagger, str(reading.get("column", "upos"))


def _tokeniser(
    tagger: "mk.Tagger", segmenter: str | None, dictionary: str | None
) -> "mk.Tokeniser":
    own = tagger.tokeniser.segmenter
    chosen = corpora.load_segmenter(segmenter, None) if segmenter else own
    if dictionary:
        if chosen is None:
            raise ValueError("this tagger has no segmenter, so --dictionary needs --segmenter")
        chosen = chosen.with_dictionary(mk.read_dictionary(dictionary))
    return tagger.tokeniser.replace(segmenter=chosen)


def _record(sentence: "mk.Sentence", tagger: "mk.Tagger | None") -> str:
    record: dict[str, Any] = {"words": sentence.words, "tags": sentence.tags}
    if tagger:
        columns = [tagger.tags.position(tag, "tag") for tag in sentence.tags]
        record["probabilities"] = tagger.probabilities(sentence)[range(len(columns)), columns]
    return to_json(record)
