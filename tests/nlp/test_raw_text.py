"""Expected tokens follow the guidelines of Universal Dependencies, or the test's own treebank."""

import json
import random

import pytest

import markovia as mk

TREEBANK = """\
# text = Mr. Li can't re-sit.
1	Mr.	_	PROPN	_	_	_	_	_	_
2	Li	_	PROPN	_	_	_	_	_	_
3-4	can't	_	_	_	_	_	_	_	_
3	ca	_	AUX	_	_	_	_	_	_
4	n't	_	PART	_	_	_	_	_	_
5	re-sit	_	VERB	_	_	_	_	_	SpaceAfter=No
6	.	_	PUNCT	_	_	_	_	_	_

# text = We cannot re-take it, du reste!
1	We	_	PRON	_	_	_	_	_	_
2-3	cannot	_	_	_	_	_	_	_	_
2	can	_	AUX	_	_	_	_	_	_
3	not	_	PART	_	_	_	_	_	_
4	re-take	_	VERB	_	_	_	_	_	_
5	it	_	PRON	_	_	_	_	_	SpaceAfter=No
6	,	_	PUNCT	_	_	_	_	_	_
7-8	du	_	_	_	_	_	_	_	_
7	de	_	ADP	_	_	_	_	_	_
8	le	_	DET	_	_	_	_	_	_
9	reste	_	NOUN	_	_	_	_	_	SpaceAfter=No
10	!	_	PUNCT	_	_	_	_	_	_

"""


def split(tagger, text, **options):
    return [" ".join(sentence.words) for sentence in tagger.tag_sentences(text, **options)]


def trained_on(text, folder):
    (folder / "train.conllu").write_text(text, "utf-8")
    return mk.Tagger.train(mk.read_treebank(folder / "train.conllu"))


def as_saved_without_a_tokeniser(tagger, folder):
    mk.save(tagger, path := folder / "old.json")
    fields = json.loads(path.read_text("utf-8"))
    del fields["tokeniser"]
    path.write_text(json.dumps(fields), "utf-8")
    return mk.load(path)


@pytest.fixture(scope="module")
def chinese_tagger(chinese):
    return mk.Tagger.train(chinese)


def test_the_result_is_a_list_of_pairs(tagger):
    assert tagger.tag_text(" we can\tfish\n") == [("we", "P"), ("can", "V"), ("fish", "N")]
    assert tagger.tag_text("") == tagger.tag_text(" \n\n") == tagger.tag_sentences("\n") == []


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: text.replace("# text", "# note"),
        lambda text: text.replace("SpaceAfter=No", "_"),
        lambda text: text.replace("# text", "# note").replace("SpaceAfter=No", "_"),
    ],
    ids=["whole", "no text", "no SpaceAfter", "neither"],
)
def test_the_treebanks_conventions_are_learned(edit, tmp_path):
    tagger = trained_on(edit(TREEBANK * 20), tmp_path)
    assert split(tagger, "Mr. Wu didn’t re-read it. We cannot, du reste!") == [
        "Mr. Wu did n’t re-read it .",
        "We can not , du reste !",
    ]


def test_word_lists_teach_hyphens_either_way():
    for words in (["well-known"], ["well", "-", "known"]):
        tokeniser = mk.Tokeniser.train([["a", *words, "dog", "."]] * 20)
        [sentence] = tokeniser.split("a well-fed dog.")
        assert sentence.words == ["a", *(w.replace("known", "fed") for w in words), "dog", "."]


@pytest.mark.parametrize(
    "token",
    [
        "https://en.wikipedia.org/wiki/Bank_(river)",
        "www.example.co.uk/a?b=1&c=2#top",
        "example.com/path",
        "o'neil+news@mail.ex-ample.org",
        "2024-03-01",
        "2024-03-01T09:30:00Z",
        "1/3/2024",
        "1.3.2024",
        "1-Mar-2024",
        "9:30",
        "1,234,567.89",
        "-0.5",
        "1.5e-3",
    ],
)
def test_links_addresses_dates_and_numbers_stay_whole(tagger, chinese_tagger, token):
    assert split(tagger, f"See ({token}), or {token}.") == [f"See ( {token} ) , or {token} ."]
    assert split(chinese_tagger, f"我喜欢 {token}。") == [f"我 喜欢 {token} 。"]


def test_emoji_and_accents_are_not_split(tagger):
    assert split(tagger, "cafe\u0301👨‍👩‍👧🇬🇧!") == ["cafe\u0301 👨‍👩‍👧 🇬🇧 !"]


def test_sentence_boundaries(tagger):
    text = 'He said "Stop." Did she?! Yes... and no\n\nA title\nThe end'
    sentences = ['He said "Stop."', "Did she?!", "Yes... and no", "A title", "The end"]
    assert [sentence.text for sentence in tagger.tag_sentences(text)] == sentences


def test_a_wrapped_line_runs_on_unless_each_line_is_a_sentence(tagger):
    first, second = "It rains . They walked the dog to the station and", "back again"
    assert split(tagger, f"{first}\r\n{second}") == ["It rains .", f"{first[11:]} {second}"]
    assert split(tagger, f"{first}\r\n{second}", by_line=True) == [first, second]


def test_chinese_is_segmented_with_no_option(chinese_tagger):
    assert chinese_tagger.tag_text("他们喜欢上海。") == list(
        zip(["他们", "喜欢", "上海", "。"], "rvnw", strict=True)
    )
    assert split(chinese_tagger, "“我们喜欢北京！”他们在上海。") == [
        "“ 我们 喜欢 北京 ！ ”",
        "他们 在 上海 。",
    ]


def test_a_tagger_saved_without_a_tokeniser_uses_its_words(chinese_tagger, tmp_path):
    english = as_saved_without_a_tokeniser(trained_on(TREEBANK, tmp_path), tmp_path)
    assert split(english, "Mr. Wu isn't in. Go!") == ["Mr. Wu is n't in .", "Go !"]
    chinese = as_saved_without_a_tokeniser(chinese_tagger, tmp_path)
    assert split(chinese, "研究生喜欢北京。我学习。") == ["研究生 喜欢 北京 。", "我 学习 。"]


def test_no_character_is_lost_and_batches_change_nothing(tagger, chinese_tagger):
    pieces = [*"aZ9.,'’\"-/@:(!?。我  \n\r\t\0\x1f\u200d\u0301\ud800🙂", "www.", "n't", "http://"]
    generator = random.Random(0)
    texts = ["".join(generator.choices(pieces, k=size % 60)) for size in range(600)]
    for tokeniser in (tagger.tokeniser, chinese_tagger.tokeniser):
        together = tokeniser.split_all(texts)
        assert together == list(map(tokeniser.split, texts))
        for text, sentences in zip(texts, together, strict=True):
            words = [word for sentence in sentences for word in sentence.words]
            assert "".join(words) == "".join(text.split()) and all(words)


def test_odd_words_do_not_stop_training():
    for words in ([""], [" ", "a b"], ["\n", "."], ["我" * 20]):
        tagger = mk.Tagger.train([[(word, "X") for word in words]])
        assert tagger.tag_text("a, b") == [("a", "X"), (",", "X"), ("b", "X")]


def test_bad_arguments(tagger):
    with pytest.raises(ValueError, match="the text must be a string, not b'dog'"):
        tagger.tag_text(b"dog")
    with pytest.raises(ValueError, match="text 1 is None"):
        tagger.tokeniser.split_all(["dog", None])
    with pytest.raises(ValueError, match="must be a Tokeniser"):
        tagger.replace(tokeniser="english")
