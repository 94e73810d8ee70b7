"""fit and backtest, and the way from a fitted model to every other command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk

COUNTS = "fit counts.csv --columns n --emissions poisson"


def test_the_model_file_remembers_how_to_read(run):
    Path("visits.csv").write_text("id,t,x\n1,2,b\n2,1,a\n1,1,a\n2,2,a\n")
    fit = "fit visits.csv --columns x --by id --sort-by t --states 1 --prior none -o m.json"
    assert "HMM with 1 states" in run(fit)
    record = run("score m.json visits.csv --json")
    assert record["n_sequences"] == 2
    assert record["log_likelihood"] == pytest.approx(np.log(0.75**3 * 0.25))
    assert "--columns x --by id --sort-by t" in run("show m.json")
    assert run("score m.json visits.csv --by '' --sort-by '' --json")["n_sequences"] == 1


def test_known_states_are_counted_with_weights_and_a_prior(run):
    Path("k.csv").write_text("id,w,s,x\n1,2,hot,a\n1,2,hot,a\n1,2,cold,b\n2,1,hot,b\n2,1,hot,a\n")
    line = "fit k.csv --by id --weights w --known-states s --prior transitions=1 --json"
    model = run(line)["model"]
    assert model["states"] == ["cold", "hot"]
    assert_allclose(model["transitions"], [[1 / 2, 1 / 2], [3 / 7, 4 / 7]])
    assert_allclose(model["emissions"]["probabilities"], [[0, 1], [5 / 6, 1 / 6]])


def test_frozen_entries_are_held_fixed(run):
    frozen = "--frozen 'rates[busy], transitions[calm, busy]'"
    model = run(f"fit counts.csv --initial traffic.json {frozen} --method viterbi --json")["model"]
    assert_allclose(model["emissions"]["rates"], [1, 10])
    assert_allclose(model["transitions"], [[0.5, 0.5], [3 / 19, 16 / 19]])


def test_constraints(run):
    model = run(f"{COUNTS} --states a,b,c --forbid a:c,c:c --start b --json")["model"]
    assert (model["transitions"][0][2], model["transitions"][2][2]) == (0, 0)
    assert model["start"] == [0, 1, 0]
    model = run(f"{COUNTS} --states 2 --left-to-right --final-state 1 --json")["model"]
    assert (model["start"], model["transitions"][1]) == ([1, 0], [0, 1])


def test_standard_errors_and_the_bootstrap(run):
    for option, within in (("--errors", 1e-3), ("--bootstrap 100", 0.25)):
        errors = run(f"{COUNTS} --states 1 {option} --json")["uncertainty"]["errors"]
        assert_allclose(errors["emissions.rates"], [(5.5 / 40) ** 0.5], within)


def test_a_range_of_states_on_the_earthquakes(run, reference_data):
    fit = f"fit {reference_data}/earthquakes.csv --emissions poisson --start stationary"
    record = run(f"{fit} --states 2-3 --prior None --json")
    assert_allclose(record["selection"]["log_likelihood"], [-342.3183, -329.4603], atol=1e-3)
    assert (record["n_states"], record["bic"]) == (3, pytest.approx(700.976, abs=1e-2))


def test_held_out_data(run):
    record = run(f"{COUNTS} --states 1,2 --held-out counts.csv --json")["selection"]
    assert_allclose(record["held_out"], record["log_likelihood"])


def test_a_backtest_uses_only_the_past(run):
    line = "backtest counts.csv --columns n --emissions poisson --states 1 --first 5 --every 35"
    scores = run(f"{line} --prior none --json")["table"]["log_likelihood"]
    assert scores[:5] == [None] * 5
    assert scores[10] == pytest.approx(-1)  # The first five have mean 1, and this count is 1.
    assert run(line).splitlines()[1] == "0,1,,,,"


@pytest.mark.parametrize(
    "options",
    [
        "--columns x,y --emissions 'mixture(2, diagonal_gaussian)'",
        "--emissions 'y=zero_inflated(gamma), word=categorical' --transitions 'logit(wind)'",
        "--columns x --covariates wind --emissions regression --transitions second_order",
        "--columns x --emissions autoregression --transitions 'durations(table, longest=4)'",
        "--columns hits --emissions 'binomial(wind)' --transitions 'per_step(period=2)'",
        "--columns word --transitions sparse",
    ],
)
def test_every_command_follows_a_fit(options, run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(["p", "q"], 30), "t": np.tile(np.arange(30), 2)})
    frame["x"], frame["y"] = rng.normal(size=60), rng.gamma(2, size=60)
    frame["wind"], frame["hits"] = rng.integers(3, 6, 60), rng.integers(0, 4, 60)
    frame.assign(word=rng.choice(["up", "down"], 60)).to_csv("d.csv", index=False)
    limits = "--states 2 --n-starts 1 --max-iterations 2"
    fit = run(f"fit d.csv --by id --sort-by t {options} {limits} -o m.json --json")
    score = run("score m.json d.csv --per step --json")
    assert score["log_likelihood"] == pytest.approx(fit["log_likelihood"])
    assert sum(score["table"]["log_likelihood"]) == pytest.approx(fit["log_likelihood"])
    given = "--covariates wind=4" * ("wind" in options)
    if given:
        assert "--covariates wind=NUMBER" in run("forecast m.json d.csv", fails=True)
        Path("coming.csv").write_text("wind\n4\n4\n")
        from_file = run("forecast m.json d.csv --covariates coming.csv")
        assert from_file == run(f"forecast m.json d.csv --steps 2 {given}")
    assert run(f"forecast m.json d.csv --steps 2 {given} --json")["table"]["id"] == list("ppqq")
    run(f"sample m.json --steps 7 --count 3 --seed 0 {given} -o drawn.csv")
    run("decode m.json drawn.csv --method posterior -o out.parquet")
    decoded = pd.read_parquet("out.parquet")
    assert_allclose(decoded["p_0"] + decoded["p_1"], np.ones(21))


def test_a_wide_table_and_a_genome(run, reference_data):
    wide = f"{reference_data}/mvad.csv --wide --columns Jul.93:Jun.99 --by id --weights weight"
    run(f"fit {wide} --states 2 --n-starts 1 --max-iterations 2 -o m.json")
    run(f"decode m.json {reference_data}/mvad.csv -o out.csv")
    original, decoded = pd.read_csv(reference_data / "mvad.csv"), pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(decoded.iloc[:, :-72], original)
    path = mk.load("m.json").decode(original.loc[5, "Jul.93":"Jun.99"].tolist())
    assert decoded.iloc[5, -72:].tolist() == path.states.tolist()
    run(f"fit {reference_data}/lambda_phage.fasta --states 2 -o phage.json")
    table = run(f"decode phage.json {reference_data}/lambda_phage.fasta --segments --json")["table"]
    assert table["last"] == [176, 22499, 31224, 33186, 38365, 46493, 48502]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast traffic.json counts.csv --steps 0", "--steps must"),
        ("backtest counts.csv --states 2 --first 20 --every 0", "--every must"),
        ("backtest counts.csv --states 2 --first 20 --window 1", "--window must"),
        ("fit counts.csv --states 2 --wide --sort-by day", "neither --sort-by"),
        ("fit counts.csv --states a,b --emissions poisson --forbid b:a,b:b", "the state 'b'"),
        ("fit seen.csv --states 2 --columns weed,day", "weed=categorical, day=gaussian"),
    ],
)
def test_errors_name_the_options_as_typed(run, line, message):
    assert message in run(line, fails=True)


def test_names_follow_a_stated_order(run):
    Path("pump.csv").write_text(
        "pressure,vibration\n" + "5.1,1.1\n4.9,1\n5,1.3\n" * 5 + "3.1,4\n2.8,4.2\n3,3.7\n" * 5
    )
    fit = "fit pump.csv --states normal,fault"
    assert "--order-by" in run(fit, fails=True)
    for order in ("vibration", "-pressure", "'pressure descending'"):
        model = run(f"{fit} --order-by {order} --json")["model"]
        assert model["emissions"]["means"][0][0] == pytest.approx(5, abs=0.01)


def test_an_alphabet_and_a_rare_symbol(run):
    Path("old.csv").write_text("x\n1\n1\n2\n")
    Path("new.csv").write_text("x\n3\n9\n")
    record = run("fit old.csv --states 1 --symbols 1,2,3 -o m.json --json")
    assert (record["prior"], record["model"]["emissions"]["symbols"]) == ("auto", [1, 2, 3])
    score = run("score m.json new.csv --unknown rare --json")["log_likelihood"]
    assert score == pytest.approx(np.log(0.1 / 3 / 3.1 * 0.5 / 5))


def test_a_constant_column_is_left_out(run):
    Path("old.csv").write_text("a,setpoint\n0.5,1480\n1.5,1480\n2.5,1480\n")
    Path("new.csv").write_text("setpoint,a\n1481,1.5\n")
    assert "'setpoint'" in run("fit old.csv --states 1 --prior none -o m.json")
    score = run("score m.json new.csv --json")["log_likelihood"]
    assert score == pytest.approx(-np.log(2 * np.pi * 2 / 3) / 2)


def test_a_model_for_each_sequence(run):
    Path("sites.csv").write_text("site,n\n../b,3\nA,9\n../b,5\nA,11\na,1\n")
    line = "fit sites.csv --by site --states 1 --emissions poisson --prior none --each"
    table = run(f"{line} --models models --json")["table"]
    assert table["site"] == ["../b", "A", "a"]
    assert table["emissions.rates[0]"] == pytest.approx([4, 10, 1])
    assert [Path(name).name for name in table["model"]] == ["1-b.json", "2-A.json", "3-a.json"]
    assert mk.load(table["model"][1]).emissions.rates == pytest.approx([10])
    assert "new or empty folder" in run(f"{line} --models models", fails=True)
    assert "--each takes no" in run(f"{line} --errors", fails=True)
    assert run(line).startswith("site,n_observations,log_likelihood")
