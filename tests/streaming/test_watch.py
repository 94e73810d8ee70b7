"""`markovia watch`, against the seaweed example worked by the batch methods."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from markovia.examples.textbook import seaweed
from tests.cli.conftest import run  # noqa: F401

SEEN = ["dry", "damp", None, "soggy", "dry"]


@pytest.fixture
def watch(run):  # noqa: F811
    def watch(text, options, **keywords):
        Path("feed").write_bytes(text.encode())
        return run(f"watch {options.replace('FEED', 'feed')}", **keywords)

    return watch


def test_a_line_out_for_each_line_in(watch):
    printed = watch("dry\ndamp\n\nsoggy\ndry\n", "example:seaweed FEED --lag 1 --decode --forecast")
    table = pd.read_csv(io.StringIO(printed), header=None)
    assert np.allclose(table[[2, 3, 4]], seaweed.filter(SEEN))
    assert np.allclose(-table[5], seaweed.step_log_likelihoods(SEEN))
    assert np.allclose(table[[6, 7, 8]][-1:], seaweed.posterior(SEEN)[-2])
    decided = " ".join(table[9].dropna()).split()
    assert decided == seaweed.decode(SEEN).states.tolist()[: max(len(decided), 3)]
    assert np.allclose(table.iloc[-1:, 10:], seaweed.forecast(SEEN).symbol_probabilities)


@pytest.mark.parametrize(
    "text",
    [
        "site,n\na,1\nb,9\na,12\n",
        "\ufeffSite; N\r\na;1\r\nb;9\r\na;12",
        '{"site": "a", "n": 1}\n{"n": 9, "site": "b"}\n{"site": "a", "n": 12}\n',
    ],
)
def test_each_sequence_has_its_own_filter(watch, text):
    printed = io.StringIO(watch(text, "traffic.json FEED --by site"))
    table = (
        pd.read_json(printed, lines=True)
        if "{" in text
        else pd.read_csv(printed, sep="[,;]", engine="python")
    )
    busy = np.exp(-10) * 10**12 / (np.exp(-10) * 10**12 + np.exp(-2) * 2**12)
    assert table.p_busy.tolist() == pytest.approx([0, 0, busy])


def test_bad_lines(watch, capsys):
    assert "feed, line 1: unknown symbol 'dyr'" in watch(
        "dyr\n", "example:seaweed FEED", fails=True
    )
    printed = watch("1\n2.5\nx\n1,2\n3\n", "traffic.json FEED --keep-going")
    assert [line.endswith("inf") for line in printed.splitlines()] == [False, *[True] * 3, False]
    assert "not the state" in watch("1\n", "example:urns FEED --state traffic.json", fails=True)


def test_a_live_pipe_is_answered_at_once_and_resumes_after_a_stop(tmp_path):
    command = [sys.executable, "-m", "markovia", "watch", "example:seaweed", "--json", "--state"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    filtered = []
    for words in (SEEN[:2], SEEN[2:]):
        with subprocess.Popen([*command, tmp_path / "state.json"], **pipes) as child:
            for word in words:
                child.stdin.write(f"{word or 'NA'}\n")
                filtered.append(json.loads(child.stdout.readline())["p_sunny"])
            child.send_signal(signal.SIGTERM)
            assert child.wait() == 130
    assert filtered == pytest.approx(seaweed.filter(SEEN)[:, 0])
