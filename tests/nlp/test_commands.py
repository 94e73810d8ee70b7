import io
import json
import sys
from pathlib import Path

import pytest

import markovia as mk
from markovia.cli import main


@pytest.fixture
def run(english, chinese, tagger, segmenter, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mk.write_treebank(english, "en.conllu")
    mk.write_treebank(chinese, "zh.txt")
    mk.save(tagger, "en.json")
    mk.save(segmenter, "words.json")

    def run(command, text="", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert main(command.split()) == status
        return capsys.readouterr()[status]

    return run


def test_training_gives_the_librarys_models(run, tagger, segmenter):
    assert "30 words in 9 sentences" in run("tag train en.conllu -o new.json")
    assert mk.load("new.json") == tagger
    run("segment train - -o new.json", Path("zh.txt").read_text("utf-8"))
    assert mk.load("new.json") == segmenter


@pytest.mark.parametrize("text", ["the can\n\nwe can fish", "the/N can/V\r\n\r\nwe/P can/N fish/N"])
def test_tagging_keeps_the_lines(run, text):
    assert run("tag apply en.json", text) == "the/D can/N\n\nwe/P can/V fish/N\n"


@pytest.mark.parametrize(
    ("option", "sentences"),
    [
        ("", ["and / or .", "The dog walks to the station , and then the fish swims ."]),
        (
            "--format lines",
            ["and / or . The dog walks to the station , and then the", "fish swims ."],
        ),
        ("--format words", ["and/or. The dog walks to the station, and then the", "fish swims."]),
    ],
)
def test_text_is_raw_unless_it_is_said_to_be_split(run, option, sentences):
    text = "and/or. The dog walks to the station, and then the\r\nfish swims."
    Path("note.txt").write_text(text, "utf-16", newline="")
    lines = run(f"tag apply en.json note.txt --json {option}").splitlines()
    assert [" ".join(json.loads(line)["words"]) for line in lines] == sentences


def test_a_chinese_tagger_has_its_own_segmenter(run):
    run("tag train zh.txt -o zh.json")
    Path("news.txt").write_text("他们在上海学习。我们喜欢北京。\n", "gbk")
    assert run("tag apply zh.json news.txt --encoding gbk") == (
        "他们/r 在/p 上海/n 学习/v 。/w\n我们/r 喜欢/v 北京/n 。/w\n"
    )
    Path("mine.txt").write_text("上海图书馆\n", "utf-8")
    record = json.loads(run("tag apply zh.json --dictionary mine.txt --json", "在上海图书馆"))
    assert record["words"] == ["在", "上海图书馆"]


def test_tagging_conllu_fills_the_column_that_was_learned(run, english):
    mk.write_treebank(english, "xpos.conllu", column="xpos")
    run("tag train xpos.conllu --column xpos -o xpos.json")
    given = "# text = dog\n1\tdog\tdog\tNOUN\t_\t_\t0\troot\t_\t_\n\n"
    assert run("tag apply xpos.json", given) == given.replace("NOUN\t_", "NOUN\tN")


def test_probabilities(run, tagger):
    record = json.loads(run("tag apply en.json --probabilities", "the can"))
    assert record["probabilities"] == pytest.approx(tagger.probabilities(["the", "can"]).max(1))


def test_raw_chinese_becomes_conllu_that_keeps_its_spacing(run):
    run("tag train zh.txt -o zh.json")
    run("tag apply zh.json --segmenter words.json -o out.conllu", "我们喜欢 北京\n\n")
    assert Path("out.conllu").read_text("utf-8") == (
        "# text = 我们喜欢 北京\n"
        "1\t我们\t_\tr\t_\t_\t_\t_\t_\tSpaceAfter=No\n"
        "2\t喜欢\t_\tv\t_\t_\t_\t_\t_\t_\n"
        "3\t北京\t_\tn\t_\t_\t_\t_\t_\t_\n\n"
    )


def test_segmenting(run):
    Path("mine.txt").write_text("喜欢北京\n", "utf-8")
    assert run("segment apply words.json", "我们喜欢  北京\n\n") == "我们 喜欢  北京\n\n"
    options = "--dictionary mine.txt --separator /"
    assert run(f"segment apply words.json {options}", "我们喜欢北京") == "我们/喜欢北京\n"
    record = json.loads(run("segment apply words.json --json", "我们喜欢"))
    assert record == {"words": ["我们", "喜欢"], "offsets": [[0, 2], [2, 4]]}


def test_evaluating(run):
    score = json.loads(run("tag evaluate en.json - --json", "the/D dog/V"))
    assert (score["accuracy"], score["n_unknown"]) == (0.5, 0)
    assert score["confusions"] == [{"right": "V", "given": "N", "count": 1}]
    score = json.loads(run("segment evaluate words.json - --json", "我 们 喜欢"))
    assert (score["precision"], score["recall"]) == (1 / 2, 1 / 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tag apply words.json", "holds a Segmenter, not the Tagger"),
        ("tag apply en.json --dictionary zh.txt", "needs --segmenter"),
        ("tag apply en.json en.conllu --segmenter words.json", "the input is conllu"),
        ("tag train - -o new.json", "line 1: in this sentence, 'plain' has no tag"),
        ("segment train -o new.json", "name a file"),
        ("segment apply words.json zh.txt -o zh.txt", "zh.txt"),
    ],
)
def test_errors(run, command, message):
    assert message in run(command, "plain words", status=1)
