import json
import re
from itertools import product

import numpy as np
import pytest

import markovia as mk
from markovia.cli import main
from markovia.core.errors import ImpossibleDataError
from markovia.examples.textbook import seaweed, urns

EVEN = [[0.5, 0.5], [0.5, 0.5]]


def test_the_textbook_answers():
    weather = mk.explain(seaweed, ["dry", "damp", "soggy"])
    assert weather.probability == pytest.approx(0.02690140625, rel=1e-12)
    assert weather.path_probability == pytest.approx(0.01107421875, rel=1e-12)
    assert weather.path.tolist() == ["sunny", "cloudy", "rainy"]
    balls = mk.explain(urns, ["red", "white", "red"])
    np.testing.assert_allclose(balls.delta[1], [0.028, 0.0504, 0.042])
    assert balls.psi.tolist() == [[-1, -1, -1], [2, 2, 2], [1, 1, 2]]


def test_xi_matches_enumeration():
    observed, expected = [0, 1, 1, 0], np.zeros((3, 3, 3))
    for path in map(np.array, product(range(3), repeat=4)):
        transitions, emitted = urns.transitions[path[:-1], path[1:]], urns.emissions.probabilities
        probability = urns.start[path[0]] * transitions.prod() * emitted[path, observed].prod()
        expected[range(3), path[:-1], path[1:]] += probability
    worked = mk.explain(urns, urns.emissions.symbols.take(np.array(observed)))
    np.testing.assert_allclose(worked.xi, expected / expected[0].sum())


@pytest.mark.parametrize(
    ("model", "observed"),
    [
        (seaweed, ["dry", None, "soggy", "dry"]),
        (seaweed, ["dry"]),
        (mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Poisson([1, 5])), [0, 2, 7]),
        (mk.HMM([0.5, 0.5], EVEN, mk.Gaussian([-1, 2], 1)), [-2, 0.5, np.nan, 3]),
        (mk.HMM([0.5, 0.5], EVEN, mk.Gamma([1, 3], [1, 1])), [0.5, 1, 4]),
    ],
)
def test_every_line_of_arithmetic_is_true(model, observed):
    text = str(mk.explain(model, observed, digits=10))
    sums = re.findall(r"^  .*? = ((?:max)?[-+×/²()\d.,e ]+) = ([-\d.e]+)", text, re.MULTILINE)
    assert len(sums) > 3 * len(observed)
    for left, right in sums:
        value = eval(left.replace("×", "*").replace("²", "**2"))
        assert value == pytest.approx(float(right), rel=1e-7), left


def test_ties_underflow_and_impossible_data_are_spelled_out():
    assert "0 (tied with 1)" in str(
        mk.explain(mk.HMM([0.5, 0.5], EVEN, mk.Poisson([1, 1])), [1, 1])
    )
    assert "e-869" in str(mk.explain(mk.HMM([1], [[1]], mk.Poisson([1000])), [0, 0]))
    stuck = mk.explain(mk.HMM([1, 0], np.eye(2), mk.Categorical(np.eye(2))), [0, 1])
    assert "no state is possible at step 2" in str(stuck)
    assert not len(stuck.path)
    with pytest.raises(ImpossibleDataError, match="step 1"):
        _ = stuck.xi


def test_the_tables_agree_with_the_compiled_engine():
    observed = ["dry", None, "soggy", "dry"]
    worked = mk.explain(seaweed, observed)
    np.testing.assert_allclose(worked.alpha, np.exp(seaweed.log_forward(observed)))
    np.testing.assert_allclose(worked.beta, np.exp(seaweed.log_backward(observed)))
    np.testing.assert_allclose(worked.gamma, seaweed.posterior(observed))


@pytest.mark.filterwarnings("error::markovia.FitWarning")
def test_the_one_baum_welch_step_does_not_warn_that_it_is_only_one():
    assert "The new model" in str(mk.explain(urns, ["red", "white", "red"]))


def test_what_cannot_be_written_out_is_refused():
    with pytest.raises(ValueError, match="100 steps"):
        mk.explain(urns, ["red"] * 101)
    with pytest.raises(ValueError, match="one sequence"):
        mk.explain(urns, [["red"], ["red", "red"]])
    with pytest.raises(ValueError, match="needs an HMM"):
        mk.explain(urns.emissions, [1, 2])


@pytest.mark.parametrize("observed", [["red", "white", "red"], ["red,white，red"], ["balls.csv"]])
def test_the_command(observed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "balls.csv").write_text("ball\nred\nwhite\nred\n")
    assert main(["explain", "example:urns", *observed, "--json", "-o", "trellis.png"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["probability"], record["path"]) == (pytest.approx(0.130218), [3, 3, 3])
    assert (tmp_path / "trellis.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_takes_negative_numbers_and_names_a_mistake(tmp_path, capsys):
    mk.save(mk.HMM([1], [[1]], mk.Gaussian([0], 1)), model := tmp_path / "normal.json")
    assert main(["explain", str(model), "-1.5", "?", "2", "--json"]) == 0
    log_likelihood = json.loads(capsys.readouterr().out)["log_likelihood"]
    assert log_likelihood == pytest.approx(-np.log(2 * np.pi) - (1.5**2 + 4) / 2)
    assert main(["explain", "example:seaweed", "dry", "sogy"]) == 1
    assert "did you mean 'soggy'" in capsys.readouterr().err
