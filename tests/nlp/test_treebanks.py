import pytest

import markovia as mk

CONLLU = """\
# sent_id = 1
# text = Vámonos 10 000
1-2	Vámonos	_	_	_	_	_	_	_	_
1	Vamos	ir	VERB	v	Mood=Imp	0	root	_	_
2	nos	yo	PRON	p	_	1	obj	_	_
2.1	van	ir	VERB	v	_	_	_	1:conj	_
3	10 000	10 000	NUM	z	_	1	obl	_	SpaceAfter=No

1	#	#	SYM	s	_	0	root	_	_
2	_	_	PUNCT	f	_	1	punct	_	_

"""
PAIRS = [[("Vamos", "VERB"), ("nos", "PRON"), ("10 000", "NUM")], [("#", "SYM"), ("_", "PUNCT")]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sentences.txt"


def read(path, text, encoding="utf-8", **options):
    path.write_bytes(text.encode(encoding))
    return [list(sentence) for sentence in mk.read_treebank(path, **options)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONLLU, "utf-8"),
        (CONLLU, "utf-8-sig"),
        (CONLLU.replace("\n", "\r\n"), "utf-16"),
        (CONLLU.rstrip(), "utf-8"),
        ("\n" + CONLLU.replace("\n\n", "\n \n\n"), "utf-8"),
    ],
)
def test_conllu_gives_only_its_words(path, text, encoding):
    assert read(path, text, encoding) == PAIRS


def test_other_columns(path):
    assert [tag for _, tag in read(path, CONLLU, column="xpos")[0]] == ["v", "p", "z"]
    assert [tag for _, tag in read(path, CONLLU, column="feats")[0]] == ["Mood=Imp", "_", "_"]


def test_writing_conllu_changes_only_the_tags(path, tmp_path):
    path.write_text(CONLLU, "utf-8")
    first, second = mk.read_treebank(path)
    mk.write_treebank([first.with_tags(["VERB", "X", "NUM"]), second], tmp_path / "out.conllu")
    assert (tmp_path / "out.conllu").read_text("utf-8") == CONLLU.replace("PRON", "X")


def test_tagged_text(path):
    assert read(path, "1/2/NUM //SYM\n\n[中央/n  电台/n]nt [/w\n") == [
        [("1/2", "NUM"), ("/", "SYM")],
        [],
        [("中央", "n"), ("电台", "n"), ("[", "w")],
    ]


def test_words_between_spaces(path):
    assert read(path, "我们\u3000喜欢 1/2\n") == [[("我们", None), ("喜欢", None), ("1/2", None)]]


@pytest.mark.parametrize(
    ("sentences", "text"),
    [([[("1/2", "NUM"), ("a", "X")], []], "1/2/NUM a/X\n\n"), ([["我们", "在"]], "我们 在\n")],
)
def test_writing_text(path, sentences, text):
    mk.write_treebank(sentences, path)
    assert path.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("sentence", "format"),
    [([("10 000", "NUM")], "tagged"), ([("a", "X/Y")], "tagged"), (["a\tb"], "conllu")],
)
def test_what_would_be_misread_is_not_written(path, sentence, format):
    path.write_text("kept")
    with pytest.raises(ValueError, match="CoNLL-U"):
        mk.write_treebank([[("fine", "X")], sentence], path, format)
    assert path.read_text() == "kept"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONLLU.replace("\t", "  "), "line 3: CoNLL-U has 10 fields"),
        (CONLLU.replace("\n\n", "\n"), "line 8: the ID is '1' where 4 is due"),
        ("a/X b/Y\nc/X d\n", "line 2: 'd' is not written as word/TAG"),
        ("the\tDET\ndog\tNOUN\n", "columns between tabs"),
    ],
)
def test_damaged_files_name_the_cause(path, text, message):
    with pytest.raises(ValueError, match=message):
        read(path, text)


def test_training_names_the_line_of_an_untagged_word(path):
    path.write_text(CONLLU.replace("SYM", "_"), "utf-8")
    with pytest.raises(ValueError, match="line 9: in this sentence, '#' has no tag"):
        mk.Tagger.train(mk.read_treebank(path))


def test_dictionaries(path):
    path.write_text("云计算 5 n\n创新办 3\n\n 凯特琳 nz \nWindows 11\n台中\t9\n", "utf-8-sig")
    assert mk.read_dictionary(path) == ["云计算", "创新办", "凯特琳", "Windows 11", "台中"]
