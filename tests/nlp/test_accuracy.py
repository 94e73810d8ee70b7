"""Floors on the treebanks' test parts, each above the score of NLTK's or jieba's best model."""

import re
from itertools import chain

import pytest

import markovia as mk
from markovia.nlp.scoring import score_tagged_words, score_words


def parts(folder):
    return (mk.read_treebank(folder / f"{part}.conllu.gz") for part in ("train", "test"))


def raw_text(sentence):
    texts = (line[9:] for line in sentence.lines if line.startswith("# text = "))
    return next(texts, "".join(sentence.words))


@pytest.fixture(scope="module", params=["english_ewt", "chinese_gsd"])
def trained(reference_data, request):
    train, test = parts(reference_data / request.param)
    return request.param, mk.Tagger.train(train), test


def test_words_and_tags_from_raw_sentences(trained):
    """The Chinese floor is the product of python-crfsuite's word F1 and tagging accuracy."""
    treebank, tagger, test = trained
    predicted = chain.from_iterable(tagger.tag_text(raw_text(sentence)) for sentence in test)
    floor = {"english_ewt": 0.945, "chinese_gsd": 0.9419 * 0.9228}[treebank]
    assert score_tagged_words(chain(*test), predicted).f1 > floor


def test_sentence_boundaries_beat_splitting_at_each_final_sign(trained):
    treebank, tagger, test = trained
    gold = list(map(raw_text, test))
    text = (" " if treebank == "english_ewt" else "").join(gold)
    predicted = [sentence.text for sentence in tagger.tag_sentences(text)]
    baseline = re.split(r"(?<=[.!?])", text)
    assert score_words([gold], [predicted]).f1 > score_words([gold], [baseline]).f1


def test_tagging_accuracy_and_calibration(trained):
    treebank, tagger, test = trained
    assert tagger.evaluate(test).accuracy > {"english_ewt": 0.95, "chinese_gsd": 0.925}[treebank]
    sample = test[::4]
    expected = sum(tagger.probabilities(sentence).max(axis=1).sum() for sentence in sample)
    accuracy = tagger.evaluate(sample).accuracy
    assert expected / sum(map(len, sample)) == pytest.approx(accuracy, abs=0.02)


def test_segmentation_f1(reference_data):
    train, test = parts(reference_data / "chinese_gsd")
    assert mk.Segmenter.train(train).evaluate(test).f1 > 0.938
