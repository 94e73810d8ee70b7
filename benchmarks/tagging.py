"""The tagger beside NLTK's, and the segmenter beside jieba's HMM, on the treebanks' test parts.

Every timing runs from Python strings to Python strings. NLTK's TnT remembers the unknown words
that it has met, so the repeats show it at its fastest.
"""

import os
import random
import time
from functools import partial
from pathlib import Path

from jieba import finalseg
from nltk.tag import PerceptronTagger
from nltk.tag.tnt import TnT

import markovia as mk
from benchmarks.timing import best_time, print_row
from markovia.nlp.scoring import score_words

TREEBANKS = {"English": "english_ewt", "Chinese": "chinese_gsd"}


def sentences(treebank, part):
    path = Path(os.environ["MARKOVIA_DATA"], treebank, f"{part}.conllu.gz")
    return [list(sentence) for sentence in mk.read_treebank(path)]


def words_of(tagged):
    return [[word for word, _ in sentence] for sentence in tagged]


def each(job, items):
    return [list(job(item)) for item in items]


def compare(job, ours, theirs, our_score, their_score):
    """One row. The two are different models, so they are held to the right answers."""
    assert our_score > their_score
    scores = f"{our_score:.2%}", f"{their_score:.2%}"
    print_row(job, *scores, f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.1f}×")


def tagging(language, treebank):
    train, test = sentences(treebank, "train"), sentences(treebank, "test")
    tagger, tnt, words = mk.Tagger.train(train), TnT(C=True), words_of(test)
    tnt.train(train)
    scores = tagger.evaluate(test).accuracy, tnt.accuracy(test)
    theirs = best_time(partial(tnt.tagdata, words), budget=0.5)
    compare(f"{language} tags; TnT", best_time(partial(tagger.tag_all, words)), theirs, *scores)
    one_by_one = best_time(partial(each, tagger.tag, words), budget=0.3)
    compare("the same, a sentence a call", one_by_one, theirs, *scores)


def segmenting():
    train, test = (words_of(sentences("chinese_gsd", part)) for part in ("train", "test"))
    segmenter, texts = mk.Segmenter.train(train), list(map("".join, test))
    scores = segmenter.evaluate(test).f1, score_words(test, each(finalseg.cut, texts)).f1
    theirs = best_time(partial(each, finalseg.cut, texts), budget=0.5)
    ours = best_time(partial(segmenter.segment_all, texts))
    compare("Chinese words; jieba's HMM", ours, theirs, *scores)
    one_by_one = best_time(partial(each, segmenter.segment, texts), budget=0.3)
    compare("the same, a sentence a call", one_by_one, theirs, *scores)
    line = ["".join(texts * 10)]
    times = (best_time(partial(each, cut, line), 2) for cut in (segmenter.segment, finalseg.cut))
    compare("the same ten times, as one line", *times, *scores)


def training(language, treebank):
    train, test = sentences(treebank, "train"), sentences(treebank, "test")
    perceptron = PerceptronTagger(load=False)
    random.seed(0)
    began = time.perf_counter()
    perceptron.train(train)
    theirs = time.perf_counter() - began
    ours = best_time(partial(mk.Tagger.train, train), 2)
    scores = mk.Tagger.train(train).evaluate(test).accuracy, perceptron.accuracy(test)
    compare(f"{language} training; perceptron", ours, theirs, *scores)


def main():
    if not os.environ.get("MARKOVIA_DATA"):
        print("Skipped: MARKOVIA_DATA does not name the folder of reference data.")
        return
    print_row("Job and peer", "Score", "Peer's score", "ms", "Peer's ms", "Times faster")
    print_row(*["---"] * 6)
    for language, treebank in TREEBANKS.items():
        tagging(language, treebank)
    segmenting()
    for language, treebank in TREEBANKS.items():
        training(language, treebank)
