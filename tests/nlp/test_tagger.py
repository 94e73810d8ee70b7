import pickle
import random
from itertools import product

import numpy as np
import pytest

import markovia as mk
from markovia.nlp.kneser_ney import kneser_ney
from markovia.nlp.scoring import score_tags


def random_sentences(count, longest):
    rng = random.Random(0)
    words = ["the", "can", "fish", "we", "walked", "Zorp", "glibs", "17", "🙂", ""]
    return [rng.choices(words, k=rng.randint(0, longest)) for _ in range(count)]


def test_context_decides_between_a_words_tags(tagger):
    assert tagger.tag(["the", "can", "swims"]) == ["D", "N", "V"]
    assert tagger.tag(["they", "can", "fish"]) == ["P", "V", "N"]


def test_unknown_words_are_tagged_by_their_form(tagger):
    assert tagger.knows(["lotion", "dog", "Dog"]) == [False, True, False]
    assert tagger.tag(["lotion", "exploded"]) == ["N", "V"]


def test_a_tag_can_depend_on_the_tag_two_words_back():
    tagger = mk.Tagger.train([[(end, end), ("-", "-"), ("x", end)] for end in "ab" * 10])
    assert tagger.tag_all([list("a-x"), list("b-x")]) == [list("a-a"), list("b-b")]


def test_hundreds_of_tags_are_learned_from_endings():
    rng = random.Random(0)
    endings = list(map("".join, product("aeiouy", "klmnpr", "aeiouy")))

    def sentence():
        chosen = rng.choices(endings, k=8)
        return [("".join(rng.choices("bcdfgh", k=6)) + end, end.upper()) for end in chosen]

    tagger = mk.Tagger.train([sentence() for _ in range(400)])
    score = tagger.evaluate([sentence() for _ in range(50)])
    assert len(tagger.tags) == 216
    assert score.unknown_accuracy > 0.98


@pytest.mark.parametrize("tags", [[7, 3], [("N", "sg"), ("V", "pl")], ["名", 2], ["X", "X"]])
def test_tags_come_back_as_they_were_given(tags):
    tagger = mk.Tagger.train([list(zip("ab", tags, strict=True))])
    assert tagger.tag(["a", "b"]) == tagger.best_taggings(["a", "b"])[0].tags == tags


def test_probabilities_are_the_sums_over_every_tagging(tagger):
    for words in random_sentences(12, 4):
        taggings = tagger.best_taggings(words, 1000)
        assert sorted(tuple(tagging.tags) for tagging in taggings) == list(
            product(tagger.tags, repeat=len(words))
        )
        probabilities = [tagging.probability for tagging in taggings]
        assert (np.diff(probabilities) <= 1e-12).all()
        assert sum(probabilities) == pytest.approx(1)
        sums = np.zeros((len(words), len(tagger.tags)))
        for tagging in taggings:
            sums[range(len(words)), list(map(list(tagger.tags).index, tagging.tags))] += (
                tagging.probability
            )
        np.testing.assert_allclose(tagger.probabilities(words), sums, atol=1e-12)


def test_no_tag_is_ruled_out(chinese):
    probabilities = mk.Tagger.train(chinese).probabilities(["我", "爱", "北京"])
    assert probabilities.shape == (3, 7)
    assert probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_batched_single_and_k_best_tags_agree(tagger):
    sentences = random_sentences(2000, 12)
    together = tagger.tag_all(sentences)
    for words, tags in list(zip(sentences, together, strict=True))[::10]:
        assert tagger.tag(words) == tagger.best_taggings(words, 1)[0].tags == tags


def test_the_number_of_threads_changes_nothing(english, tagger):
    mk.set_threads(1)
    try:
        assert mk.Tagger.train(english) == tagger
    finally:
        mk.set_threads(None)


def test_empty_sentences(english, tagger):
    assert tagger.tag_all([]) == tagger.tag([]) == []
    assert tagger.tag_all([[], ["dog"], []]) == [[], ["N"], []]
    assert mk.Tagger.train([[], *english, []]) == tagger


def test_a_million_characters(tagger):
    assert tagger.tag(["the", "can", "swims"] * 100_000) == ["D", "N", "V"] * 100_000
    assert tagger.tag(["the", "z" * 1_000_000 + "tion"]) == ["D", "N"]


def test_raw_text_is_segmented_and_tagged(chinese, segmenter):
    pairs = mk.Tagger.train(chinese).tag_text("我们喜欢 上海。\r\n\n他学习", segmenter)
    words = ["我们", "喜欢", "上海", "。", "他", "学习"]
    assert pairs == list(zip(words, "rvnwrv", strict=True))


def test_saving_and_pickling(tagger, tmp_path):
    mk.save(tagger, tmp_path / "tagger.json")
    sentences = random_sentences(30, 8)
    for copy in (mk.load(tmp_path / "tagger.json"), pickle.loads(pickle.dumps(tagger))):
        assert copy == tagger
        assert copy.tag_all(sentences) == tagger.tag_all(sentences)


def test_a_model_with_too_few_tags_for_its_tables_is_refused(tagger):
    with pytest.raises(ValueError, match="has label 4"):
        tagger.replace(tags=["D", "N"])


def test_scores():
    score = score_tags("NNVVD", "NVVND", [True, True, True, False, True])
    assert (score.accuracy, score.known_accuracy, score.unknown_accuracy) == (0.6, 0.75, 0)
    assert score.confusions == {("N", "V"): 1, ("V", "N"): 1}
    assert (score.n_words, score.n_unknown) == (5, 1)


def test_kneser_ney_terms_add_up_to_the_formula():
    before, outcomes = np.array([1, 1, 1, 2]), np.array([5, 5, 6, 5])
    orders = kneser_ney([np.zeros(4, np.int64), before], outcomes, 0.5, discount=0.5)
    # Example 0 is the first of its history and of its n-gram, at both orders.
    logs = [weights[examples == 0].sum() for order in orders for examples, weights in order]
    # Outcome 5 follows two distinct histories, and 6 follows one.
    continuation = (2 - 0.5) / 3 + 0.5 * 2 / 3 * 0.5
    assert 0.5 * np.exp(sum(logs)) == pytest.approx((2 - 0.5) / 3 + 0.5 * 2 / 3 * continuation)


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ([], "no tagged words"),
        ("train.conllu", "must be a list"),
        ([("the", "D")], r"sentence 0 must be a list of \(word, tag\) pairs"),
        ([[("the", "D"), ("dog", None)]], "word 1 of sentence 0, 'dog', has no tag"),
        ([[("the", float("nan"))]], "has no tag"),
        ([[("the", ["D"])]], "a tag must be"),
        ([[(3, "D")]], "is 3, not a string"),
        ([[("a", tag) for tag in range(10_001)]], "number of tags"),
    ],
)
def test_bad_training_data(sentences, message):
    with pytest.raises(ValueError, match=message):
        mk.Tagger.train(sentences)


def test_bad_arguments(tagger):
    with pytest.raises(ValueError, match=r"text\.split\(\)"):
        tagger.tag("the dog")
    with pytest.raises(ValueError, match="word 1 of sentence 1 is None"):
        tagger.tag_all([["a"], ["the", None]])
    with pytest.raises(ValueError, match="k must"):
        tagger.best_taggings(["a"], 0)
    with pytest.raises(ValueError, match="must be a Segmenter"):
        tagger.tag_text("我", "segmenter.json")
