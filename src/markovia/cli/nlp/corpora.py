"""The corpora and models of `markovia tag` and `markovia segment`: options, input and output."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import markovia as mk
from markovia.cli.printing import print_note, print_result
from markovia.core import progress
from markovia.io.atomic import write_text
from markovia.io.streams import batches
from markovia.saving.models import load_with_reading

Format = Annotated[
    Literal["conllu", "tagged", "words"] | None,
    Parameter(help="The input's format, where that is ambiguous; tagged is word/TAG."),
]
Encoding = Annotated[str | None, Parameter(help="The input's encoding, such as gbk.")]
Dictionary = Annotated[str | None, Parameter(help="A file of words to keep whole, one on a line.")]
Output = Annotated[
    str | None,
    Parameter(name=["--output", "-o"], help="The file to write; by default, standard output."),
]
ModelOutput = Annotated[str, Parameter(name=["--output", "-o"], help="The model file to write.")]


def load_model(path: str, kind: str, command: str) -> tuple[Any, dict[str, Any]]:
    """A saved model of the class named `kind`, and how it reads its data."""
    model, reading = load_with_reading(path)
    if (saved := type(model).__name__) != kind:
        raise ValueError(f"{path} holds a {saved}, not the {kind} that `{command} train` makes")
    return model, reading


def load_segmenter(path: str, dictionary: str | None) -> "mk.Segmenter":
    segmenter: mk.Segmenter = load_model(path, "Segmenter", "markovia segment")[0]
    return segmenter.with_dictionary(mk.read_dictionary(dictionary)) if dictionary else segmenter


def read_sentences(
    files: Sequence[str], format: Any, encoding: str | None, column: str = "upos"
) -> list["mk.Sentence"]:
    if not files:
        raise ValueError("name a file of sentences, or - for standard input")
    read = (mk.read_treebank(file, format, column=column, encoding=encoding) for file in files)
    return [sentence for sentences in read for sentence in sentences]


def save_trained(
    model: Any, output: str, sentences: list["mk.Sentence"], reading: dict[str, Any] | None = None
) -> None:
    mk.save(model, output, reading=reading)
    record = {"n_sentences": sum(map(bool, sentences)), "n_words": sum(map(len, sentences))}
    text = "Trained on {n_words:,} words in {n_sentences:,} sentences.".format(**record)
    if output == "-":
        print_note(text)
    else:
        print_result(record | {"model": output}, f"{text} Saved as {output}.")


def stream_output(
    items: Iterable[Any], file: str, output: str | None, job: Callable[[list[Any]], Iterable[str]]
) -> None:
    """Write `job`'s text for each batch of the items, as soon as they are read from `file`."""
    with write_text(output) as stream:
        for batch in batches(items, file):
            text = "".join(job(batch))
            progress.clear()
            stream.write(text)
            stream.flush()
