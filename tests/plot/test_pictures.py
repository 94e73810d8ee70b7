import io
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

import markovia as mk
from markovia import plot
from markovia.examples.textbook import seaweed
from markovia.plot import style
from markovia.plot.graphs import average_transitions
from tests.plot.models import MODELS, NORMAL, START, STICKY, data_for

PLAIN = mk.HMM(START, STICKY, NORMAL, ["low", "high"])


@pytest.fixture(autouse=True)
def outside_pyplot():
    with style.detached():
        yield


def words(ax):
    return [text.get_text() for text in ax.texts]


def marked(ax):
    return [line for line in ax.lines if line.get_linestyle() == "None"]


@pytest.mark.parametrize("name", MODELS)
def test_every_family_and_operator_is_drawn(name):
    model, data = MODELS[name], data_for(MODELS[name])
    assert sum(len(line.get_xdata()) for line in marked(plot.states(model, data))) == 290
    assert len(plot.transitions(model, data).texts) == 4
    ax = plot.densities(model, data)
    if ax.lines:  # The model drew the data, so most of its mass lies under the curve.
        x, y = ax.lines[0].get_data()
        assert 0.7 < y.sum() * np.diff(x).mean() < 1.01
    else:
        assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(2)
    assert plot.forecast(model, data, 3, covariates={"wind": 0}).get_legend()
    if not name.startswith("words"):
        expected, drawn = plot.residuals(model, data).lines[-1].get_data()
        assert np.median(abs(drawn - expected)) < 0.25


def test_points_follow_their_rows_when_a_table_is_out_of_order():
    table = pd.DataFrame({"day": [3, 1, 2], "y": [9.0, -1, 8]})
    data = mk.Sequences.from_table(table, "y", sort_by="day")
    ax = plot.states(PLAIN, data, x=table.day, ax=(given := Figure().add_subplot()))
    assert [line.get_xydata().tolist() for line in marked(ax)] == [[[1, -1]], [[2, 8], [3, 9]]]
    assert (ax, ax.get_xlabel(), ax.get_ylabel()) == (given, "day", "y")


def test_curves_and_bands_are_the_models():
    normal = mk.HMM([1], [[1]], mk.Gaussian([3], 4))
    data = normal.sample(500, seed=0).data
    x, y = plot.densities(normal, data).lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm(3, 2).pdf(x), rtol=1e-3)
    widest = plot.forecast(normal, data).collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([widest.min(), widest.max()], stats.norm(3, 2).interval(0.95))


def test_correlations_stay_within_sequences():
    normal, data = mk.HMM([1], [[1]], mk.Gaussian([0], 1)), [np.ones(4), -np.ones(4)] * 5
    drawn = plot.residuals(normal, data, kind="correlation").lines[-1].get_ydata()
    np.testing.assert_allclose(drawn[:4], [1, 1, 1, np.nan])


def test_a_million_steps_make_a_small_picture_that_keeps_its_outlier():
    values = PLAIN.sample(10**6, seed=0).observations
    values[123_456] = 30
    points = np.vstack([line.get_xydata() for line in marked(plot.states(PLAIN, values))])
    assert len(points) < 70_000
    assert [123_456, 30] in points.tolist()
    assert len(plot.probabilities(PLAIN, values).patches[-1].get_data().values) < 1000


def test_memory_is_averaged_into_a_matrix():
    np.testing.assert_allclose(
        average_transitions(MODELS["second order"]).chain.transitions.toarray(), STICKY
    )
    staying = average_transitions(MODELS["durations"]).chain.transitions.diagonal()
    np.testing.assert_allclose(1 / (1 - staying), [4, 2])
    logit = MODELS["logit"]
    np.testing.assert_allclose(
        average_transitions(logit, data_for(logit)).chain.transitions.toarray(), STICKY
    )


def test_chains_of_every_kind():
    weather = mk.MarkovChain([[0.5, 0.5], [1, 0]], ["sun", "rain"])
    assert words(plot.transitions(weather)) == ["0.5", "0.5", "1", ""]
    assert words(plot.diagram(weather)) == ["0.5", "0.5", "1", "sun", "rain"]
    sunny = plot.forecast(weather, ["rain", "sun"], 4).lines[0].get_ydata()
    np.testing.assert_allclose(sunny, [0.5, 0.75, 0.625, 0.6875])
    assert plot.paths(weather, [["sun", None], ["rain"]]).images[0].get_array().shape == (2, 2, 4)
    assert words(plot.diagram(mk.ContinuousChain([[-2, 2], [0.4, -0.4]])))[:2] == ["2", "0.4"]
    second = mk.fit_chain("aab" * 9, order=2)
    assert words(plot.transitions(second)) == ["0.5", "0.5", "1", ""]
    assert plot.forecast(second, "aa", 3).lines[0].get_ydata().tolist() == [0, 1, 1]
    ring = mk.MarkovChain(sparse.eye_array(5000, k=1) + sparse.eye_array(5000, k=-4999))
    web = mk.MarkovChain.from_edges([(at, at // 2) for at in range(400)], damping=0.85)
    assert "30 most visited of 5,000" in plot.transitions(ring).get_title("left")
    assert "16 most visited of 400" in plot.diagram(web).get_title("left")


def test_fits_and_the_trellis():
    selection = mk.select([1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3, [1, 2], "poisson", prior=None)
    assert plot.comparison(selection).lines[0].get_ydata().tolist() == [
        fit.aic for fit in selection.fits.values()
    ]
    assert plot.convergence(selection).lines[0].get_ydata()[-1] == selection.best.log_likelihood
    best = plot.trellis(seaweed, ["dry", "damp", "soggy"]).collections[-1].get_segments()
    assert best[0].tolist() == [[0, 0], [1, 1], [2, 2]]


def test_labels_stay_text_and_chinese_has_a_font():
    if not style._chinese_font():
        pytest.skip("no font with Chinese characters is installed")
    model = mk.HMM(START, STICKY, NORMAL, ["晴天", r"_$\no{$"], "气温")
    for draw in (plot.states, plot.probabilities, plot.diagram, plot.transitions, plot.trellis):
        with warnings.catch_warnings(action="error"):
            draw(model, [0, 4.0]).figure.savefig(image := io.BytesIO(), format="png")
        assert image.tell()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.states(PLAIN), "pass it after the model"),
        (lambda: plot.states(PLAIN, [1.0], column="vale"), "did you mean 'value'"),
        (lambda: plot.states(PLAIN, [1.0], sequence=2), "unknown sequence"),
        (lambda: plot.states(PLAIN, [1.0], x=[1, 2]), "x needs a value for each"),
        (lambda: plot.densities(PLAIN, [np.nan]), "is missing"),
        (lambda: plot.densities(MODELS["correlated"], [1.0], column=1), "observes 2 column"),
        (lambda: plot.residuals(seaweed, ["dry"] * 5), "not numbers"),
        (lambda: plot.probabilities(seaweed.chain, ["sunny"]), "hides nothing"),
        (lambda: plot.diagram(MODELS["logit"]), "needs data"),
        (lambda: plot.convergence(PLAIN), "markovia.fit"),
        (lambda: plot.diagram([[1]]), "not a list"),
    ],
)
def test_a_picture_that_cannot_be_drawn_says_why(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
