"""The tagger beside NLTK's, and the segmenter beside jieba's HMM, on the treebanks' test parts.

Every timing runs from Python strings to Python strings, and both sides get one call to warm up and
the same number of repeats. NLTK's TnT remembers the unknown words that it has met, so the repeats
show it at its fastest.
"""

import math
import os
import random
from functools import partial
from itertools import chain
from pathlib import Path

from jieba import finalseg
from nltk.tag import PerceptronTagger
from nltk.tag.tnt import TnT
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

import markovia as mk
from benchmarks.timing import best_time, print_heading, print_row, timed
from markovia.nlp.formats.conllu import starts_paragraph, written_tokens
from markovia.nlp.scoring import score_tagged_words, score_words

TREEBANKS = {"English": "english_ewt", "Chinese": "chinese_gsd"}
REPEATS = 10


def read(treebank, part):
    return mk.read_treebank(Path(os.environ["MARKOVIA_DATA"], treebank, f"{part}.conllu.gz"))


def sentences(treebank, part):
    return list(map(list, read(treebank, part)))


def raw_text(sentence):
    return "".join(written_tokens(sentence)).strip()


def paragraphs(treebank):
    """The treebank's own paragraphs, as running text."""
    breaks = ("\n\n" if starts_paragraph(sentence) else " " for sentence in treebank)
    return "".join(chain(*zip(breaks, map(raw_text, treebank), strict=True)))


def words_of(tagged):
    return [[word for word, _ in sentence] for sentence in tagged]


def each(job, items):
    return [list(job(item)) for item in items]


def times(ours, theirs):
    return [best_time(call, REPEATS, budget=math.inf) for call in (ours, theirs)]


def compare(job, scores, ours, theirs):
    """One row. The two are different models, so each is scored against the right answers."""
    cells = f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.1f}×"
    losses = ["slower"] * (ours > theirs) + ["less accurate"] * (scores[0] < scores[1])
    print_row(job, *(f"{score:.2%}" for score in scores), *cells, ", ".join(losses))


def tagging(language, treebank):
    train, test = sentences(treebank, "train"), sentences(treebank, "test")
    tagger, tnt, words = mk.Tagger.train(train), TnT(C=True), words_of(test)
    tnt.train(train)
    scores = tagger.evaluate(test).accuracy, tnt.accuracy(test)
    in_a_batch = (partial(tag_all, words) for tag_all in (tagger.tag_all, tnt.tagdata))
    compare(f"{language} tags; TnT", scores, *times(*in_a_batch))
    one_by_one = (partial(each, tag, words) for tag in (tagger.tag, tnt.tag))
    compare("the same, a sentence a call", scores, *times(*one_by_one))


def segmenting():
    train, test = (words_of(sentences("chinese_gsd", part)) for part in ("train", "test"))
    segmenter, texts = mk.Segmenter.train(train), list(map("".join, test))
    scores = segmenter.evaluate(test).f1, score_words(test, each(finalseg.cut, texts)).f1
    cutters = segmenter.segment, finalseg.cut
    in_a_batch = partial(segmenter.segment_all, texts), partial(each, finalseg.cut, texts)
    compare("Chinese words; jieba's HMM", scores, *times(*in_a_batch))
    one_by_one = (partial(each, cut, texts) for cut in cutters)
    compare("the same, a sentence a call", scores, *times(*one_by_one))
    one_line = (partial(each, cut, ["".join(texts * 10)]) for cut in cutters)
    compare("the same ten times, as one line", scores, *times(*one_line))


def raw_english():
    """NLTK's side is Punkt, trained on the same text, then its word tokeniser and TnT."""
    train, test = read("english_ewt", "train"), read("english_ewt", "test")
    tagger, tnt = mk.Tagger.train(train), TnT(C=True)
    tnt.train(list(map(list, train)))
    punkt, word_tokeniser = PunktSentenceTokenizer(paragraphs(train)), NLTKWordTokenizer()

    def nltk_tag_text(text):
        # Spans keep the quotes, which `tokenize` rewrites.
        return tnt.tag([text[start:stop] for start, stop in word_tokeniser.span_tokenize(text)])

    def nltk_split(text):
        return list(chain(*map(punkt.tokenize, text.split("\n\n"))))

    def split(text):
        return [sentence.text for sentence in tagger.tokeniser.split(text)]

    texts, running = list(map(raw_text, test)), paragraphs(test)
    jobs = [partial(each, tag_text, texts) for tag_text in (tagger.tag_text, nltk_tag_text)]
    scores = [score_tagged_words(chain(*test), chain(*job())).f1 for job in jobs]
    compare("English raw sentences, one a call; NLTK", scores, *times(*jobs))
    jobs = partial(tagger.tag_text, running), lambda: each(nltk_tag_text, nltk_split(running))
    scores = [
        score_tagged_words(chain(*test), pairs).f1 for pairs in (jobs[0](), chain(*jobs[1]()))
    ]
    compare("the same as running text", scores, *times(*jobs))
    jobs = partial(split, running), partial(nltk_split, running)
    scores = [score_words([texts], [job()]).f1 for job in jobs]
    compare("its sentences; Punkt, which finds no tokens", scores, *times(*jobs))


def raw_chinese():
    train, test = sentences("chinese_gsd", "train"), sentences("chinese_gsd", "test")
    tagger, tnt, texts = mk.Tagger.train(train), TnT(C=True), list(map("".join, words_of(test)))
    tnt.train(train)
    taggers = tagger.tag_text, lambda text: tnt.tag(list(finalseg.cut(text)))
    jobs = [partial(each, tag_text, texts) for tag_text in taggers]
    scores = [score_tagged_words(chain(*test), chain(*job())).f1 for job in jobs]
    compare("Chinese raw sentences, one a call; jieba's HMM and TnT", scores, *times(*jobs))


def trained_perceptron(train):
    random.seed(0)
    perceptron = PerceptronTagger(load=False)
    perceptron.train(train)
    return perceptron


def training(language, treebank):
    """The perceptron is too slow to repeat, so each side warms up on a sample and is timed once."""
    train, test = sentences(treebank, "train"), sentences(treebank, "test")
    for trainer in (trainers := (mk.Tagger.train, trained_perceptron)):
        trainer(train[:100])
    (tagger, ours), (perceptron, theirs) = (timed(partial(trainer, train)) for trainer in trainers)
    scores = tagger.evaluate(test).accuracy, perceptron.accuracy(test)
    compare(f"{language} training; perceptron", scores, ours, theirs)


def main():
    if not os.environ.get("MARKOVIA_DATA"):
        print("Skipped: MARKOVIA_DATA does not name the folder of reference data.")
        return
    print_heading(
        "Job and peer", "Score", "Peer's score", "ms", "Peer's ms", "Times faster", "Loss"
    )
    for language, treebank in TREEBANKS.items():
        tagging(language, treebank)
    segmenting()
    raw_english()
    raw_chinese()
    for language, treebank in TREEBANKS.items():
        training(language, treebank)
