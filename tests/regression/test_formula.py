"""Design matrices, against Formulaic's own and against algebra; and formulas in saved models."""

import json

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import markovia as mk

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.poisson(3, 80),
        "dose": RNG.uniform(1, 5, 80),
        "hour": np.arange(80) % 24,
        "site": RNG.choice(["north", "east", "west"], 80),
        "sex": RNG.choice(["f", "m"], 80),
    }
)
DATA = mk.Sequences.from_table(FRAME, "y", covariates=["dose", "hour", "site", "sex"])


def matrix(text, data=DATA):
    return mk.Formula(text).fitted(DATA, may_read_observed=True).matrix(data)


def projection(columns):
    return columns @ np.linalg.pinv(columns)


@pytest.mark.parametrize(
    "text",
    [
        "~ dose + site",
        "~ dose * site",
        "~ site * sex",
        "~ site:dose",
        "~ site + site:sex",
        "~ 0 + site + sex",
        "~ (dose + hour + sex) ** 2",
        "~ log(dose) + I(dose ** 2) + {dose * hour}",
        "~ scale(dose) + center(hour)",
        "~ poly(dose, 3)",
        "~ bs(dose, df=5)",
        "~ C(hour // 6)",
    ],
)
def test_the_columns_span_what_formulaics_do(text):
    expected = formulaic.model_matrix(text, FRAME).to_numpy()
    columns = np.column_stack((np.ones((80, int("0 +" not in text))), matrix(text)))
    assert columns.shape == expected.shape
    assert_allclose(projection(columns), projection(expected), atol=1e-9)


def test_cycles_and_lags():
    angles = 2 * np.pi * FRAME.hour / 24
    assert_allclose(matrix("~ cyclic(hour, 24)").T, [np.cos(angles), np.sin(angles)], atol=1e-12)
    halves = DATA.replace(lengths=[30, 50])
    expected = FRAME.groupby(np.arange(80) < 30)[["dose", "y"]].shift(2)
    assert_allclose(matrix("~ lag(dose, 2) + lag(y, 2)", halves), expected)


def test_a_natural_spline_is_straight_beyond_the_data():
    formula = mk.Formula("~ ns(dose, 4)").fitted(DATA)
    assert_allclose(np.diff(formula.at({"dose": [6, 7, 8]}), 2, axis=0), 0, atol=1e-12)


@pytest.fixture(scope="module")
def model():
    table = FRAME[["y", "dose", "hour", "site"]]
    options = {"transitions": "~ cyclic(hour, 24)", "n_starts": 2}
    return mk.fit(table, 2, "poisson ~ bs(dose, 4) + site", **options).model


def test_a_saved_model_keeps_its_levels_and_knots(model, tmp_path):
    mk.save(model, tmp_path / "model.json")
    loaded = mk.load(tmp_path / "model.json")
    assert loaded == model
    # These rows lack two of the levels, and would have other knots.
    rows = np.flatnonzero((FRAME.site == "west") & (FRAME.dose > 3))
    encoded = model.emissions.encode(DATA)[rows]
    few = mk.Sequences.from_table(FRAME.iloc[rows], "y", covariates=["dose", "site"])
    assert_allclose(loaded.emissions.encode(few), encoded)
    assert loaded.log_likelihood(pl.from_pandas(FRAME)) == model.log_likelihood(FRAME)


def test_a_new_level_is_named(model):
    with pytest.raises(ValueError, match=r"'site' has the new level 'nort'.*did you mean 'north'"):
        model.decode(FRAME.assign(site=["west"] * 79 + ["nort"]))


@pytest.mark.parametrize(
    "term", ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "I([open('{}', 'w')])"]
)
def test_neither_a_formula_nor_a_file_runs_code(term, model, tmp_path):
    term = term.format((trace := tmp_path / "trace").as_posix())
    with pytest.raises(ValueError, match=r"term|cannot be read"):
        mk.fit(FRAME[["y", "dose"]], 1, f"poisson ~ dose + {term}")
    mk.save(model, path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    saved["emissions"]["formula"]["terms"].append([term])
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match="term"):
        mk.load(path)
    assert not trace.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"emissions": "poisson ~ dsoe"}, "did you mean 'dose'"),
        ({"emissions": "poisson ~ dose^2"}, r"I\(x \*\* 2\)"),
        ({"emissions": "poisson ~ log(hour)"}, "no finite value for 0"),
        ({"emissions": "poisson ~ dose + I(2 * dose)"}, "follows from the others"),
        ({"emissions": "poisson ~ y"}, "cannot explain itself"),
        ({"emissions": "y ~ dose"}, "a family stands before the ~"),
        ({"emissions": "poisson ~"}, "write a family and its formula"),
        ({"emissions": "poisson ~ (1 | site)"}, r"takes no \|"),
        ({"emissions": "poisson", "transitions": "~ lag(y)"}, "copy it to a column"),
        ({"emissions": "y = poisson ~ lag(z), z = poisson"}, "copy it to a column"),
        ({"emissions": "poisson", "start": "~ sex"}, "needs many sequences"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(DATA, 2, **arguments)


def test_bands_of_a_covariate_are_levels_in_their_order():
    table = FRAME[["y"]].assign(band=pd.cut(FRAME.hour, [-1, 5, 11, 23]))
    family = mk.fit(table, 1, "poisson ~ band", prior=None).model.emissions
    assert family.formula.names == ("band[(5, 11]]", "band[(11, 23]]")
    assert family.at({"band": "(5, 11]"}) == pytest.approx(
        FRAME.y[FRAME.hour.between(6, 11)].mean()
    )


def test_a_backtest_names_the_step_of_a_level_that_its_window_lacks():
    table = FRAME[["y"]].assign(site=["a", "b"] * 35 + ["c"] * 10)
    with pytest.raises(ValueError, match=r"rows 40 to 59.*new level 'c'.*step 70"):
        mk.walk_forward(table, 1, "poisson ~ site", first=40, every=20, window=20)


def test_a_lagged_column_is_observed_if_no_other_is():
    assert mk.fit(FRAME[["y", "dose"]], 1, "poisson ~ dose + lag(y)").model.columns == ("y",)
    assert mk.fit(FRAME, 1, "y = poisson ~ lag(y)").model.columns == ("y",)
    with pytest.warns(mk.ReadingNote, match="'dose' is taken for a covariate"):
        assert mk.fit(FRAME[["y", "dose"]], 1, "poisson ~ lag(dose)").model.columns == ("y",)
    with pytest.raises(ValueError, match="'y' or 'dose' could be the observed one"):
        mk.fit(FRAME[["y", "dose"]], 1, "poisson ~ lag(y) + lag(dose)")
