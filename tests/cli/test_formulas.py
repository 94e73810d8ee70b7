"""Formulas, constraints, summaries and simulated paths, from the command line."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk

RNG = np.random.default_rng(0)
X = {"dose": RNG.normal(size=600).round(3), "site": RNG.choice(["up", "down"], 600)}
X["sex"] = np.tile(["f", "m"], 15).repeat(20)
FORMULA = mk.Formula("~ dose + site", levels={"site": ["down", "up"]})
FAMILY = mk.GLM("poisson", [0, 2], [[0.3, 0], [0.3, 0.4]], FORMULA)
Y = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], FAMILY).sample([20] * 30, 0, covariates=X)
TABLE = pd.DataFrame({"id": np.arange(600) // 20, "y": Y.observations, **X})
MODEL = '--by id --emissions "poisson ~ dose + site" --start "~ sex" --shared dose'
OPTIONS = {"emissions": "poisson ~ dose + site", "start": "~ sex", "shared": "dose"}


@pytest.fixture
def expected(run):
    TABLE.to_csv("doses.csv", index=False)
    return mk.fit(mk.Sequences.from_table(TABLE, "y", "id", covariates=list(X)), 2, **OPTIONS)


def test_a_fit_its_summary_and_its_saved_model(run, expected):
    text = run(f"fit doses.csv --states 2 {MODEL} -o m.json --summary table.csv")
    assert "emissions.slopes[all, dose]" in text
    assert mk.load("m.json") == expected.model
    assert_allclose(pd.read_csv("table.csv").iloc[:, 4:], expected.to_frame())
    for scan in "", "--scan":
        score = run(f"score m.json doses.csv {scan} --json")["log_likelihood"]
        assert score == pytest.approx(expected.log_likelihood)
        states = pd.read_csv(io.StringIO(run(f"decode m.json doses.csv {scan}"))).state
        assert states.tolist() == expected.model.annotate(TABLE, by="id").state.tolist()
    watched = pd.read_csv(io.StringIO(run("watch m.json doses.csv")))
    assert_allclose(watched.p_1, expected.model.annotate(TABLE, by="id", method="filter").p_1)
    TABLE.assign(site=["up"] * 599 + ["top"]).to_csv("new.csv", index=False)
    assert "line 601: the covariate 'site' has the new level 'top'" in run(
        "score m.json new.csv", True
    )


def test_the_program_itself_parses_a_formula(expected):
    """Run as a program, it hides pandas from Arrow, and Formulaic imports pandas."""
    options = ["--by", "id", "--columns", "y", "--states", "1", "--emissions", "poisson ~ site"]
    program = [sys.executable, "-m", "markovia", "fit", "doses.csv", *options, "--errors"]
    assert (
        "site[up]"
        in subprocess.run(program, capture_output=True, check=True, encoding="utf-8").stdout
    )


def test_a_scan_and_a_selection(run, expected):
    record = run(f"fit doses.csv --states 2 {MODEL} --scan --errors --json")
    assert record["log_likelihood"] == pytest.approx(expected.log_likelihood, abs=1e-4)
    errors = record["uncertainty"]["errors"]["emissions.slopes"]
    assert_allclose(errors, expected.standard_errors()["emissions.slopes"], 1e-3)
    for choice in "", "--held-out doses.csv", "--criterion held-out":
        assert run(f"fit doses.csv --states 1-2 {MODEL} {choice} --json")["n_states"] == 2


def test_forecasts_take_levels_and_give_paths(run, expected):
    mk.save(expected.model, "m.json")
    TABLE[:20].to_csv("one.csv", index=False)
    Path("next.csv").write_text("site,dose\nup,1\ndown,0\n")
    future = {"site": ["up", "down"], "dose": [1, 0]}
    means = expected.model.forecast(TABLE[:20], 2, covariates=future).mean
    assert_allclose(
        run("forecast m.json one.csv --covariates next.csv --json")["table"]["mean"], means
    )
    text = run("forecast m.json one.csv --covariates site=up,dose=1 --steps 3 --paths 4000")
    paths = pd.read_csv(io.StringIO(text)).pivot(index="path", columns="step", values="y")
    assert paths.shape == (4000, 3)
    assert paths[1].mean() == pytest.approx(means[0], 0.1)


def test_other_models_are_tested_against(run, expected):
    against = '--against "emissions=poisson ~ dose" --against shared= --against "states=1; start="'
    table = run(f"fit doses.csv --states 2 {MODEL} {against} --test-samples 3 --json")["comparison"]
    assert table["against"] == ["emissions=poisson ~ dose", "states=1; start=", "this fit", None]
    assert table["degrees_of_freedom"] == [2, None, 1, None]
    assert "did you mean 'shared'" in run("fit counts.csv --states 2 --against share=x", True)


def test_fixed_and_tied_entries(run):
    options = '--fixed "rates[calm]=1" --tied "transitions[calm, calm], transitions[busy, busy]"'
    run(f"fit counts.csv --columns n --states calm,busy --emissions poisson {options} -o m.json")
    model = mk.load("m.json")
    assert (model.emissions.rates[0], model.transitions[0, 0]) == (1, model.transitions[1, 1])


def test_a_lag_of_the_observed_column(run):
    record = run('fit counts.csv --columns n --states 1 --emissions "poisson ~ lag(n)" --json')
    assert (record["n_observations"], record["n_parameters"]) == (39, 2)


def test_a_backtest_from_a_date(run):
    days = pd.date_range("2020-01-01", periods=90).strftime("%Y-%m-%d")
    pd.DataFrame({"day": days, "y": RNG.normal(size=90)}).to_csv("days.csv", index=False)
    options = "--states 1 --first 2020-02-01 --every month --quantiles 0.5 --json"
    record = run(f"backtest days.csv {options}")
    assert record["refit_steps"] == [31, 60]
    assert record["table"]["q50"][31] == pytest.approx(pd.read_csv("days.csv").y[:31].mean())


def test_a_fits_report_has_bands(run, expected):
    model = '--emissions "poisson ~ site" --transitions "~ dose"'
    run(f"fit doses.csv --states 2 --by id --columns y {model} --report r.html")
    page = Path("r.html").read_text("utf-8")
    for name in "The transitions against dose", "The states against dose", "The means against site":
        assert f'alt="{name}"' in page


def terms(run, line):
    run(f"fit {line} --columns y --states 1 -o m.json")
    return mk.load("m.json").emissions.formula.names


def test_levels_that_look_like_numbers_are_the_same_in_every_file(run):
    Path("parts").mkdir()
    wards = np.tile(["01", "02", "10"], 100), np.tile(["01", "02", "10", "A"], 75)
    for at, ward in enumerate(wards):
        pd.DataFrame({"y": TABLE.y[:300], "ward": ward}).to_csv(f"parts/{at}.csv", index=False)
    model = '--emissions "poisson ~ ward"'
    assert terms(run, f"parts {model}") == ("ward[02]", "ward[10]", "ward[A]")
    frame = pd.DataFrame({"y": TABLE.y[:300], "ward": wards[0]})
    expected = mk.load("m.json").log_likelihood(frame)
    assert run("score m.json parts/0.csv --json")["log_likelihood"] == pytest.approx(expected)
    assert mk.load("m.json").log_likelihood(mk.read("parts/0.csv", covariates="ward")) == expected
    frame.to_parquet("text.parquet")
    assert terms(run, f"text.parquet {model}") == ("ward[02]", "ward[10]")
    frame.assign(ward=pd.Categorical(wards[0], ["10", "02", "01"])).to_parquet("order.parquet")
    assert terms(run, f"order.parquet --scan {model}") == ("ward[02]", "ward[01]")
    frame.assign(ward=["1", "2"] * 149 + ["2b"] * 2).to_csv("stray.csv", index=False)
    assert "C(ward) in the formula" in run(f"fit stray.csv --states 1 {model}", True)
    assert terms(run, 'stray.csv --emissions "poisson ~ C(ward)"') == ("C(ward)[2]", "C(ward)[2b]")


def test_future_covariates_are_matched_by_sequence_and_time(run):
    line = mk.HMM([1], [[1]], mk.Regression([0], [1], 1, "dose"), columns="y")
    mk.save(line, "m.json", reading={"by": ["id"], "sort_by": ["day"]})
    Path("past.csv").write_text("id,day,y,dose\na,1,0,0\na,2,0,0\nb,5,0,0\nb,6,0,0\n")
    Path("next.csv").write_text("id,day,dose\nb,8,4\nb,7,3\na,3,1\na,4,2\n")
    command = "forecast m.json past.csv --step 1 --covariates"
    assert run(f"{command} next.csv --json")["table"]["mean"] == [1, 2, 3, 4]
    assert run(f"{command} dose=True --steps 1 --json")["table"]["mean"] == [1, 1]
    Path("next.csv").write_text("id,day,dose\na,3,1\nb,9,3\n")
    assert "is at 7, but its row of --covariates is at 9" in run(f"{command} next.csv", True)
