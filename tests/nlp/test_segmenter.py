import random

import numpy as np
import pytest

import markovia as mk
from markovia import engine
from markovia.nlp.characters import encode
from markovia.nlp.scoring import score_words
from markovia.nlp.segmenter import trellis
from markovia.nlp.segmenter.units import split_units

CHARACTERS = [
    *"我们喜欢北京研究生 \t\r\n\u3000aZé1１.,'。𠮷🙂🇨\u0301\u200d\ufe0f\ufeff\0\x1f\ud800"
]


def test_known_words_in_new_sentences(segmenter):
    words = segmenter.segment("他们喜欢图书馆，我们研究语言。")
    assert words == ["他们", "喜欢", "图书馆", "，", "我们", "研究", "语言", "。"]


@pytest.mark.parametrize("alphabet", [CHARACTERS, [c for c in CHARACTERS if c != "\x1f"]])
def test_nothing_is_lost_or_changed(segmenter, alphabet):
    rng = random.Random(0)
    texts = ["".join(rng.choices(alphabet, k=rng.randint(0, 30))) for _ in range(1500)]
    segmenter = segmenter.with_dictionary(["们喜", "a 1", "🙂"])
    together = segmenter.segment_all(texts)
    assert list(map("".join, together)) == texts
    assert all(map(all, together))
    assert list(map(segmenter.segment, texts[::10])) == together[::10]


@pytest.mark.parametrize(
    "unit",
    [
        "Python",
        "don't",
        "cafe\u0301",
        "ＭＰ３",
        "3.14",
        "1,000,000",
        "👨\u200d👩\u200d👧",
        "👍🏽",
        "🇨🇳",
    ],
)
def test_latin_words_numbers_and_emoji_stay_whole(segmenter, unit):
    assert segmenter.segment(f"我们喜欢{unit}。") == ["我们", "喜欢", unit, "。"]


def test_white_space_is_always_a_word_of_its_own(segmenter):
    assert segmenter.segment_all(["", " \n", " 北 \u3000京\r\n"]) == [
        [],
        [" \n"],
        [" ", "北", " \u3000", "京", "\r\n"],
    ]


def test_offsets_count_characters(segmenter):
    assert segmenter.spans("🙂 我们喜欢") == [
        ("🙂", 0, 1),
        (" ", 1, 2),
        ("我们", 2, 4),
        ("喜欢", 4, 6),
    ]


@pytest.mark.parametrize(
    ("dictionary", "words"),
    [
        (["喜欢北京"], ["我们", "喜欢北京"]),
        (["北"], ["我们", "喜欢", "北", "京"]),
        (["我们喜", "喜欢北京"], ["我们喜", "欢", "北京"]),
        (["北京", "北京大学"], ["在", "北京大学"]),
        (["c++", "new york"], ["在", "New York", "学习", "C++"]),
        (["Java"], ["学习", "JavaScript"]),
    ],
)
def test_dictionary(segmenter, dictionary, words):
    assert segmenter.with_dictionary(dictionary).segment("".join(words)) == words


def test_text_in_a_cased_alphabet_is_cut_between_letters():
    segmenter = mk.Segmenter.train([["the", "dog", "runs"], ["a", "cat", "sees", "the", "dog"]] * 3)
    assert segmenter.segment("thecatruns") == ["the", "cat", "runs"]


def test_a_million_characters(segmenter):
    words = ["我们", "喜欢", "上海", "。"] * 143_000
    assert segmenter.segment("".join(words)) == words
    for character in "𠮷 1\u0301":
        assert "".join(segmenter.segment(character * 1_000_000)) == character * 1_000_000


def test_a_long_text_is_decoded_in_windows_as_the_engine_decodes_it_whole(segmenter):
    _, text, lengths = encode(["".join(random.Random(0).choices("我们喜欢北京研究生", k=20_000))])
    units = split_units(text, lengths, False)
    tables = segmenter.terms.packed, segmenter.clues.values
    emissions, moves = trellis._log_weights(units.rows, 0, len(units.rows), *tables)
    transitions = engine.TransitionWeights(trellis._graph(), lambda rows: moves[0].T[rows])
    log_start = np.where(np.arange(8) == trellis._START, 0, -np.inf)
    whole = engine.Trellis(units.offsets, log_start, transitions, lambda rows: emissions[0].T[rows])
    np.testing.assert_array_equal(trellis.best_states(units, *tables), engine.viterbi(whole)[0])


def test_saving_keeps_the_dictionary(segmenter, tmp_path):
    mk.save(segmenter.with_dictionary(["喜欢北京"]), tmp_path / "words.json.gz")
    assert mk.load(tmp_path / "words.json.gz").segment("我们喜欢北京") == ["我们", "喜欢北京"]


def test_a_word_is_correct_only_with_both_boundaries():
    score = score_words([["a", "ab", "c"], ["de"]], [["aa", "b", " ", "c"], ["d", "e"]])
    assert (score.precision, score.recall, score.f1) == (1 / 5, 1 / 4, 2 / 9)


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        ([[], [" "]], "no words"),
        (["我们 喜欢"], r"text\.split\(\)"),
        ([[("我", "r")]], "not a string"),
        ([["我们喜欢北京，他们在上海学习。"]], "no sentence is cut into words"),
    ],
)
def test_bad_training_data(sentences, message):
    with pytest.raises(ValueError, match=message):
        mk.Segmenter.train(sentences)


def test_bad_arguments(segmenter):
    with pytest.raises(ValueError, match="text 1 is None"):
        segmenter.segment_all(["我", None])
    with pytest.raises(ValueError, match="must be a list of strings"):
        segmenter.with_dictionary("云计算")
    with pytest.raises(ValueError, match="over 200 characters"):
        segmenter.with_dictionary(["云" * 201])
