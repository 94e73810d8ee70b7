"""The commands take folders and patterns, a cluster and a checkpoint."""

import signal
from pathlib import Path

import pytest

import markovia as mk
from markovia.core import progress
from tests.cli.conftest import run  # noqa: F401

FIT = "--columns n --states 2 --emissions poisson"


@pytest.fixture
def command(run):  # noqa: F811
    header, *lines = Path("counts.csv").read_text().splitlines(keepends=True)
    Path("parts").mkdir()
    for at in range(0, 40, 15):
        Path(f"parts/{at}.csv").write_text(header + "".join(lines[at : at + 15]))
    return run


def test_patterns_give_what_the_whole_file_does(command):
    whole = command(f"fit counts.csv {FIT} --json")["log_likelihood"]
    actual = command(f"fit 'parts/*.csv' {FIT} --checkpoint kept -o model.json --json")
    assert actual["log_likelihood"] == pytest.approx(whole, 1e-9)
    assert Path("kept").exists()
    assert command("score model.json parts --json")["log_likelihood"] == pytest.approx(whole, 1e-9)
    expected = command("decode model.json counts.csv")
    assert command("decode model.json parts") == expected
    assert command("decode model.json counts.csv --scan") == expected
    for method in ("posterior", "filter"):
        in_memory = command(f"decode model.json counts.csv --method {method}")
        assert command(f"decode model.json counts.csv --method {method} --scan") == in_memory
    for _ in range(2):
        command("decode model.json parts -o states")
    assert sorted(path.name for path in Path("states").iterdir()) == ["0.csv", "15.csv", "30.csv"]
    assert "in memory" in command("decode model.json parts --best 2", fails=True)
    assert "also an input" in command(f"fit parts {FIT} -o parts/15.csv", fails=True)


def test_a_local_cluster(command):
    pytest.importorskip("distributed")
    actual = command(f"fit parts {FIT} --cluster local --threads 1 --json")["log_likelihood"]
    assert actual == pytest.approx(command(f"fit counts.csv {FIT} --json")["log_likelihood"], 1e-9)


def test_ctrl_c_saves_the_best_so_far_and_replaces_nothing(command):
    def press(message):
        if message.startswith("Tried"):
            signal.raise_signal(signal.SIGINT)

    before = Path("traffic.json").read_text()
    with progress.listening(press):
        for name in ("new.json", "traffic.json"):
            assert "interrupted" in command(f"fit counts.csv {FIT} -o {name}", fails=True)
    assert Path("traffic.json").read_text() == before
    assert mk.load("new.json") == mk.load("traffic.unfinished.json")
    assert sorted(mk.load("new.json").emissions.rates) == pytest.approx([1, 10], abs=0.5)


def test_a_scan_states_its_absent_steps(command):
    rows = (f"{t},{t % 7}\n" for t in range(10_000, 10_080, 2) if t not in (10_010, 10_012, 10_040))
    Path("timed.csv").write_text("t,n\n" + "".join(rows))
    for line in (f"fit timed.csv {FIT} --sort-by t -o timed.json", "score timed.json timed.csv"):
        record = command(f"{line} --scan --json")
        assert (record["step"], record["n_absent"]) == ("2", 3)
        assert "3 step(s) are absent, in 2 gap(s)" in command(f"{line} --scan")
