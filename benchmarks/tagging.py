"""The tagger beside NLTK's, and the segmenter beside jieba's HMM, on the treebanks' test parts.

Every timing runs from Python strings to Python strings, and both sides get one call to warm up and
the same number of repeats. NLTK's TnT remembers the unknown words that it has met, so the repeats
show it at its fastest.
"""

import math
import os
import random
from functools import partial
from pathlib import Path

from jieba import finalseg
from nltk.tag import PerceptronTagger
from nltk.tag.tnt import TnT

import markovia as mk
from benchmarks.timing import best_time, print_heading, print_row, timed
from markovia.nlp.scoring import score_words

TREEBANKS = {"English": "english_ewt", "Chinese": "chinese_gsd"}
REPEATS = 10


def sentences(treebank, part):
    path = Path(os.environ["MARKOVIA_DATA"], treebank, f"{part}.conllu.gz")
    return [list(sentence) for sentence in mk.read_treebank(path)]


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
    for language, treebank in TREEBANKS.items():
        training(language, treebank)
