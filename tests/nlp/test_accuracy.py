"""Floors on the treebanks' test parts, each above the score of NLTK's or jieba's best model."""

import pytest

import markovia as mk


def parts(folder):
    return (mk.read_treebank(folder / f"{part}.conllu.gz") for part in ("train", "test"))


@pytest.mark.parametrize(("treebank", "floor"), [("english_ewt", 0.95), ("chinese_gsd", 0.925)])
def test_tagging_accuracy_and_calibration(reference_data, treebank, floor):
    train, test = parts(reference_data / treebank)
    tagger = mk.Tagger.train(train)
    assert tagger.evaluate(test).accuracy > floor
    sample = test[::4]
    expected = sum(tagger.probabilities(sentence).max(axis=1).sum() for sentence in sample)
    accuracy = tagger.evaluate(sample).accuracy
    assert expected / sum(map(len, sample)) == pytest.approx(accuracy, abs=0.02)


def test_segmentation_f1(reference_data):
    train, test = parts(reference_data / "chinese_gsd")
    assert mk.Segmenter.train(train).evaluate(test).f1 > 0.938
