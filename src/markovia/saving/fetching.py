"""A tagger for a published treebank: downloaded and trained once, and then kept on disk."""

import sys

from markovia.core import progress
from markovia.io.atomic import check_writable
from markovia.nlp.formats.published import GITHUB, published
from markovia.nlp.formats.treebanks import parse
from markovia.nlp.tagger.model import Tagger
from markovia.saving.models import load, save


def fetch_tagger(language: str, *, mirror: str = GITHUB) -> Tagger:
    """The tagger for "english" or "chinese". This is the only function that downloads anything.

    The first call prints the treebank's licence on standard error, downloads its training part,
    checks it, trains a tagger and saves that in the user's cache folder. Later calls load it.

    Args:
        mirror: the address of a server that has the same files under the same paths.

    >>> fetch_tagger("english").tag_text("It didn't rain.")  # doctest: +SKIP
    [('It', 'PRON'), ('did', 'AUX'), ("n't", 'PART'), ('rain', 'VERB'), ('.', 'PUNCT')]
    """
    treebank = published(language)
    path = treebank.tagger_path()
    if path.exists():
        try:
            tagger: Tagger = load(path)
        except ValueError as error:
            raise ValueError(f"{error}; delete that file, and fetch it again") from None
        return tagger
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    print(treebank.notice(), file=sys.stderr, flush=True)
    with progress.Call(f"Downloading {treebank.repository}"):
        lines = treebank.download(mirror).decode().split("\n")
    tagger = Tagger.train(parse(lines, treebank.file, "conllu", "upos"))
    save(tagger, path)
    return tagger
