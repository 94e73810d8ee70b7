"""The time step on the command line: it is saved, used again, and gives forecasts their dates."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import markovia as mk

COUNTS = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4
MONTHS = pd.date_range("2020-01-31", periods=43, freq="ME")


def write(name, times, counts=COUNTS):
    pd.DataFrame({"when": times, "n": counts}).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("option", "step", "blank"),
    [
        ("", "1 month", [1, None, 9, None, 8]),
        ("--step month", "1 month", [1, None, 9, None, 8]),
        ("--step row", "row", [1, 9, 8]),
    ],
)
def test_later_commands_use_the_step_of_the_fit(run, option, step, blank):
    write("sales.csv", MONTHS[:42].delete([5, 6]))
    write("new.csv", MONTHS[[0, 2, 4]], [1, 9, 8])
    fit = run(
        f"fit sales.csv --sort-by when --states 2 --emissions poisson {option} -o m.json --json"
    )
    model = mk.load("m.json")
    assert (model.step, fit["step"], fit["n_absent"]) == (step, step, 2 * (step != "row"))
    score = run("score m.json new.csv --json")
    assert score["log_likelihood"] == pytest.approx(model.log_likelihood(blank))
    assert (score["step"], score["n_absent"]) == (step, len(blank) - 3)
    assert len(run("explain m.json new.csv --json")["observations"]) == len(blank)
    ahead = run("forecast m.json new.csv --steps 1 --json")["table"]
    assert ahead.get("when") == (None if step == "row" else ["2020-06-30"])
    overruled = run("score m.json new.csv --step row --json")["log_likelihood"]
    assert overruled == pytest.approx(model.log_likelihood([1, 9, 8]))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_a_forecast_has_dates_in_every_format(run, suffix):
    write("sales.csv", MONTHS[:40])
    command = "forecast traffic.json sales.csv --sort-by when --steps 3"
    run(f"{command} -o out.{suffix}")
    read = {"xlsx": partial(pd.read_excel, engine="openpyxl")}
    read["jsonl"] = partial(pd.read_json, lines=True)
    table = (read.get(suffix) or getattr(pd, f"read_{suffix}"))(f"out.{suffix}")
    assert pd.to_datetime(table.when).tolist() == MONTHS[40:].tolist()
    assert run(command).splitlines()[1].split()[:2] == ["1", "2023-05-31"]


@pytest.mark.parametrize(
    ("times", "option"), [(5 * np.arange(40), ""), (MONTHS[:40], ""), (MONTHS[:40], "--step month")]
)
def test_a_sample_can_be_read_again(run, times, option):
    write("sales.csv", times)
    run(f"fit sales.csv --sort-by when --states 2 --emissions poisson {option} -o m.json")
    run("sample m.json --steps 30 -o drawn.csv")
    assert run("score m.json drawn.csv --json")["n_absent"] == 0


def test_segments_and_backtests_respect_a_gap(run):
    write("sales.csv", MONTHS[:42].delete([2, 3]))
    table = run("decode traffic.json sales.csv --sort-by when --segments --json")["table"]
    assert (table["length"][:2], table["first_when"][1]) == ([2, 3], "2020-05-31")
    options = "--sort-by when --states 2 --emissions poisson --first 22 --every 10"
    test = run(f"backtest sales.csv {options} --json")
    assert test["refit_steps"] == [22, 32]
    assert [x is None for x in test["table"]["log_likelihood"]] == [True] * 20 + [False] * 20


def test_a_model_prints_its_step_and_its_mean_sojourn_times(run):
    mk.save(mk.load("traffic.json").replace(step="10min"), "m.json")
    text = " ".join(run("show m.json").split())
    assert "in steps of 10 minutes" in text and "calm 20 minutes busy 40 minutes" in text
