"""`markovia chain`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from markovia.cli import main
from tests.chain.exact import assert_exact

FILES = {
    "weather.csv": "from,sunny,rainy\nsunny,0.5,0.5\nrainy,1,0\n",
    "ruin.csv": ",lost,playing,won\nlost,1,0,0\nplaying,0.25,0.25,0.5\nwon,0,0,1\n",
    "rates.csv": ",up,down\nup,-0.1,0.1\ndown,0.4,-0.4\n",
    "links.csv": "from,to\na,b\n",
    "visits.csv": "id,day,shop\n1,2,a\n1,1,a\n1,3,b\n2,1,b\n2,2,a\n2,3,b\n",
    "events.csv": "day,state\n2024-01-09,down\n2024-01-01,up\n2024-01-11,up\n2024-01-13,up\n",
    "song.csv": "note\n" + "do\ndo\nre\n" * 20,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """What a command prints, parsed if it is JSON, or its error."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(line, status=0):
        code, printed = main(["chain", *shlex.split(line)]), capsys.readouterr()
        assert code == status, printed.err
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in line else printed.out

    return run


def test_fit_then_analyse(run):
    fit = "fit visits.csv --columns shop --by id --sort-by day --intervals --tests"
    record = run(f"{fit} -o shops.json --json")
    assert (record["states"], record["counts"]) == (["a", "b"], [[1, 2], [1, 0]])
    assert record["lower"][0][0] < 1 / 3 < record["upper"][0][0]
    assert "95% intervals" in run(fit)
    assert_exact(run("analyse shops.json --json")["stationary"], [0.6, 0.4])


def test_analyse_a_matrix(run):
    record = run("analyse weather.csv --target rainy --json")
    assert (record["period"], record["hitting_time"]) == (1, [2, 0])
    assert_exact(record["spectral_gap"], 0.5)
    assert "sunny      0.6667          1.5" in run("analyse weather.csv")
    record = run("analyse ruin.csv --target won -o table.csv --json")
    assert_exact(record["absorption_probabilities"]["won"], [0, 2 / 3, 1])
    assert record["hitting_time"] == ["inf", "inf", 0]
    assert Path("table.csv").read_text().startswith("state,stationary in its class,")


def test_analyse_edges_and_rates(run):
    assert_exact(run("analyse links.csv --damping 0.5 --json")["stationary"], [0.4, 0.6])
    assert_exact(run("analyse rates.csv --holds rates --json")["holding_time"], [10, 2.5])


def test_forecast(run):
    rows = run("forecast weather.csv --start sunny --steps 4 --json")["shares"]
    assert [row[0] for row in rows] == [1, 0.5, 0.75, 0.625, 0.6875]
    run("forecast weather.csv --start rainy=50%,sunny=50% --steps 1 -o out.csv")
    assert Path("out.csv").read_text().split() == ["step,sunny,rainy", "0,0.5,0.5", "1,0.75,0.25"]
    record = run("forecast rates.csv --holds rates --start up --interval 2 --json")
    assert_exact(np.array(record["shares"])[:, 0], 0.8 + 0.2 * np.exp(-np.arange(11.0)))


def test_a_higher_order(run):
    assert run("fit song.csv --order bic -o song.json --json")["order"] == 2
    tune = run("simulate song.json --history re,do --steps 4 --json")["state"]
    assert tune == ["do", "do", "re", "do"]
    assert run("forecast song.json --history do,do --steps 1 --json")["shares"] == [[1, 0], [0, 1]]
    assert run("analyse song.json --json")["long_run"] == pytest.approx({"do": 2 / 3, "re": 1 / 3})


def test_timed_events(run):
    record = run("fit events.csv --columns state --times day --json")
    assert_exact(record["rates"], [[-0.5, 0.5], [0.1, -0.1]])


def test_simulations_are_fitted_back(run):
    assert run("simulate weather.csv --seed 1") == run("simulate weather.csv --seed 1")
    run("simulate weather.csv --steps 1000 --count 5 --seed 0 -o days.csv")
    record = run("fit days.csv --columns state --by sequence --json")
    np.testing.assert_allclose(record["transitions"], [[0, 1], [0.5, 0.5]], rtol=0.07)
    run("simulate rates.csv --holds rates --duration 5000 --count 4 --seed 0 -o log.csv")
    record = run("fit log.csv --columns state --by sequence --times time --json")
    assert_exact(sum(record["exposure"]), 20_000)
    np.testing.assert_allclose(record["rates"], [[-0.4, 0.4], [0.1, -0.1]], rtol=0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit visits.csv", "--columns"),
        ("analyse rates.csv", "--holds rates"),
        ("analyse visits.csv", "fit a chain first"),
        ("analyse weather.csv --target rainey", "did you mean 'rainy'"),
        ("analyse weather.csv --avoid rainy", "goes with --target"),
        ("forecast weather.csv --start sunny=0.5,rainy=0.2", "sums to 0.7"),
        ("simulate rates.csv --holds rates", "needs --duration"),
        ("simulate weather.csv --steps 100000000000", "above the limit"),
    ],
)
def test_errors(run, line, message):
    assert message in run(line, status=1)


@pytest.mark.parametrize("options", ["", "--times day"])
def test_an_empty_column_is_named(run, options):
    Path("empty.csv").write_text("day,state\n1,\n2,\n3,\n")
    error = run(f"fit empty.csv --columns state {options}", status=1)
    assert "the column 'state' has no values" in error
