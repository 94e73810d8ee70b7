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

import markovia as mk
from markovia.cli import main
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
    printed = watch(
        "dry\ndamp\nNA\n\nsoggy\ndry\n", "example:seaweed FEED --lag 1 --decode --forecast"
    )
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


class Trickle(io.RawIOBase):
    """A pipe on which so many lines come at a time."""

    def __init__(self, text, size):
        lines = text.encode().splitlines(keepends=True)
        self.blocks = [b"".join(lines[at : at + size]) for at in range(0, len(lines), size)]

    def readable(self):
        return True

    def readinto(self, buffer):
        block = self.blocks.pop(0) if self.blocks else b""
        block, rest = block[: len(buffer)], block[len(buffer) :]
        self.blocks[:0] = [rest] * bool(rest)
        buffer[: len(block)] = block
        return len(block)


@pytest.fixture(params=["file", 1, 10_000])
def fed(request, run, monkeypatch):  # noqa: F811
    """The table that `watch` writes for a file, a live pipe or a pipe with a backlog."""

    def fed(text, options="traffic.json", fails=False):
        Path("feed.csv").write_text(text)
        if request.param != "file":
            pipe = io.BufferedReader(Trickle(text, request.param))
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
        printed = run(f"watch {options} {'feed.csv' * (request.param == 'file')}", fails)
        return printed if fails else pd.read_csv(io.StringIO(printed))

    return fed


def traffic(counts):
    return mk.load("traffic.json").filter(np.array(counts, float))[:, 1]


@pytest.mark.parametrize(
    "text",
    [
        "Counts at the gate\n\nnote,n\na,1\nb,6\nc,5\n",
        "# exported\nnote,n\n-,counts\na,1\n# checked\nb,6\n\nc,5\nTotal,12\n",
        'note,n\n"a\nb\nc",1\n"d\ne\nf",6\n"g\nh\ni",5\n',
        f"note,n\na,1\n{'x' * 140_000},6\nc,5\n",
    ],
    ids=["title", "comments, units and total", "cells of three lines", "long cell"],
)
def test_rows_mean_what_they_do_in_a_file(fed, text):
    assert np.allclose(fed(text).p_busy, traffic([1, 6, 5]))


@pytest.mark.parametrize(
    ("frequency", "step", "spelling"),
    [
        ("D", "1 day", "%Y-%m-%d"),
        ("D", "1 day", "%d/%m/%Y"),
        ("D", "1 day", "%Y%m%d"),
        ("B", "1 business day", "%b %d %Y"),
        ("MS", "1 month", "%m/%d/%Y"),
        ("MS", None, "%Y%m"),
        ("W", None, "%d.%m.%Y"),
        ("10min", "10min", "%m/%d/%Y %H:%M"),
        ("h", None, "%Y-%m-%dT%H:%M+01:00"),
        ("h", "1 hour", "%H:%M"),
    ],
)
def test_absent_rows_are_missing_steps(fed, run, frequency, step, spelling):  # noqa: F811
    random = np.random.default_rng(0)
    mk.save(mk.load("traffic.json").replace(step=step), "timed.json")
    dates = pd.date_range("2024-02-01 22:00", periods=24, freq=frequency).strftime(spelling)
    frame = pd.DataFrame({"date": dates.repeat(2), "site": [*"ab"] * 24})
    frame["n"] = random.integers(3, 8, 48).astype(float)
    frame.loc[8 + np.flatnonzero(random.random(40) < 0.2), "n"] = np.nan
    frame["expected"] = frame.groupby("site").n.transform(traffic)
    table = fed(frame.dropna().to_csv(index=False), "timed.json --by site")
    assert np.allclose(table.p_busy, table.expected)
    decoded = run("decode timed.json feed.csv --by site --method filter")
    assert np.allclose(pd.read_csv(io.StringIO(decoded)).p_busy, table.expected, atol=1e-5)


def test_delayed_results_and_forecasts_cross_a_gap(fed):
    counts = [1, 6, 5, 4, "", 7, "", "", "", 3, 5, "", 6, 9]
    lines = [f"2024-05-{day:02},{n}\n" for day, n in enumerate(counts, 1)]
    options = "traffic.json --step day --lag 2 --decode --forecast"
    is_given = pd.Series(counts) != ""
    blank = fed("date,n\n" + "".join(lines), options)
    blank.loc[~is_given.shift(2, fill_value=True), "lagged_busy"] = np.nan
    table = fed("date,n\n" + "".join(np.array(lines)[is_given]), options)
    columns = ["p_busy", "lagged_busy", "next_mean"]
    assert np.allclose(table[columns], blank[columns][is_given], equal_nan=True)
    path = mk.load("traffic.json").decode([np.nan if n == "" else n for n in counts]).states
    decided = " ".join(table.decided.dropna()).split()
    assert decided == path[is_given].tolist()[: max(len(decided), 5)]


def test_a_gap_and_the_order_of_a_date_survive_a_restart(fed):
    options = "traffic.json --step day --state kept.json"
    days = {"29/05/2024": 1, "30/05/2024": 6, "02/06/2024": 5, "03/06/2024": 4}
    filtered = [fed(f"date,n\n{day},{n}\n", options).p_busy[0] for day, n in days.items()]
    assert np.allclose(filtered, traffic([1, 6, np.nan, np.nan, 5, 4])[[0, 1, 4, 5]])


def test_no_bad_row_ends_a_watch_that_keeps_going(fed):
    rows = [f"2024-05-{day:02},5" for day in range(1, 31)]
    bad = {3: "2024-05-04,x", 6: "2024-05-07,5,5", 14: "soon,5", 20: "2024-05-21,-1"}
    text = "date,n\n" + "\n".join(bad.get(at, row) for at, row in enumerate(rows))
    table = fed(text, "traffic.json --sort-by date --keep-going")
    assert np.flatnonzero(np.isinf(table.surprise)).tolist() == list(bad)
    expected = traffic([np.nan if at in bad else 5 for at in range(30)])
    assert np.allclose(table.p_busy.drop(14), np.delete(expected, 14))


def test_rows_out_of_order_are_sorted_in_a_file_and_bad_on_a_pipe(run, monkeypatch):  # noqa: F811
    frame = pd.DataFrame({"date": ["2024-05-02", "2024-05-01", "2024-05-03"], "n": [6, 1, 5]})
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    for file in ("rows.csv", "rows.parquet"):
        table = pd.read_csv(io.StringIO(run(f"watch traffic.json {file} --sort-by date")))
        assert np.allclose(table.p_busy, traffic([1, 6, 5])[[1, 0, 2]])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("rows.csv").read_bytes())))
    table = pd.read_csv(io.StringIO(run("watch traffic.json --sort-by date --keep-going")))
    assert np.isinf(table.surprise).tolist() == [False, True, False]


def test_interleaved_sequences_are_refused(run, monkeypatch, capsys):  # noqa: F811
    text = "date,site,n\n" + "".join(f"2024-05-0{d},{s},3\n" for d in range(1, 8) for s in "ab")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Trickle(text, 1))))
    assert main(["watch", "traffic.json", "--keep-going"])
    assert "pass --by site" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["", "weed\n"])
def test_a_file_with_no_rows_is_refused(run, text, capsys):  # noqa: F811
    Path("feed.csv").write_text(text)
    assert main(["watch", "example:seaweed", "feed.csv", "--columns", "weed"]) == 1
    assert "no rows of data" in capsys.readouterr().err


@pytest.mark.parametrize("sizes", [[1] * 9, [4, 1, 4], [120, 1, 1]])
@pytest.mark.parametrize("spelling", ["%d/%m/%Y,%H:%M", "%Y-%m-%d %H:%M,"])
def test_a_feed_in_parts_keeps_its_times(fed, sizes, spelling):
    hours = np.append(np.arange(sum(sizes) - 2), sum(sizes) + np.array([1, 26]))
    counts = np.full(hours[-1] + 1, np.nan)
    counts[hours] = 4 + hours % 3
    times = pd.Timestamp("2024-05-27 20:00") + pd.to_timedelta(hours, "h")
    lines = times.strftime(spelling) + [f",{n:.0f}\n" for n in counts[hours]]
    parts = np.split(lines.to_numpy(), np.cumsum(sizes)[:-1])
    options = "traffic.json --step hour --state kept.json"
    table = pd.concat([fed("date,time,n\n" + "".join(part), options) for part in parts])
    assert np.allclose(table.p_busy, traffic(counts)[hours])


def test_a_feed_may_lack_the_column_that_sorted_the_training_data(fed):
    mk.save(mk.load("traffic.json"), "sorted.json", reading={"sort_by": ["day"]})
    assert np.allclose(fed("n\n1\n6\n5\n", "sorted.json").p_busy, traffic([1, 6, 5]))
    assert "unknown column 'day'" in fed("n\n1\n", "sorted.json --sort-by day", fails=True)


def piped(run, monkeypatch, text, options):  # noqa: F811
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Trickle(text, 1))))
    return io.StringIO(run(f"watch {options}"))


@pytest.mark.parametrize("date", ['"2024-05-0{}"', "1714521{}00000"])
def test_json_on_a_pipe_has_the_times_of_a_file(run, monkeypatch, date):  # noqa: F811
    text = "".join(f'{{"date": {date.format(at)}, "n": {at + 2}}}\n' for at in (1, 2, 5))
    step = "day" if "-" in date else "100s"
    table = pd.read_json(piped(run, monkeypatch, text, f"traffic.json --step {step}"), lines=True)
    assert np.allclose(table.p_busy, traffic([3, 4, np.nan, np.nan, 7])[[0, 1, 4]])


def test_an_unknown_first_symbol_is_no_header(run, monkeypatch):  # noqa: F811
    printed = piped(run, monkeypatch, "fog\ndry\n", "example:seaweed --columns w --unknown missing")
    assert np.allclose(pd.read_csv(printed, header=None)[[2, 3, 4]], seaweed.filter([None, "dry"]))


def test_no_bad_json_ends_a_watch_that_keeps_going(run, monkeypatch):  # noqa: F811
    text = '{"n": 1}\n{"n": [1]}\n{"n": 2, "k": "\\ud800"}\n{"n": "x"}\n{\n{"n": 6}\n'
    table = pd.read_json(piped(run, monkeypatch, text, "traffic.json --keep-going"), lines=True)
    assert np.allclose(table.p_busy, traffic([1, *[np.nan] * 4, 6]))


def test_a_duration_is_not_added_to_the_time_of_a_lone_row(fed):
    rows = ["2024-05-01 09:00,5:30,1", "2024-05-01 10:00,0:10,6", "2024-05-01 12:00,0:20,5"]
    options = "traffic.json --step hour --state kept.json"
    filtered = [fed(f"start,took,n\n{row}\n", options).p_busy[0] for row in rows]
    assert np.allclose(filtered, traffic([1, 6, np.nan, 5])[[0, 1, 3]])
