"""A scan takes its times as `read` takes those of its files put end to end."""

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.out_of_core import source
from markovia.out_of_core.scan import dataset
from tests.out_of_core.models import MODELS, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")

N = 60
GRIDS = {
    "1 second": pd.date_range("2024-02-29 23:59:30", periods=N, freq="s"),
    "10 minutes": pd.date_range("2024-01-01 20:00", periods=N, freq="10min"),
    "1 hour": pd.date_range("2023-12-31", periods=N, freq="h"),
    "1 day": pd.date_range("2024-02-01", periods=N),
    "1 trading day": pd.bdate_range("2024-01-01", periods=N),
    "1 week": pd.date_range("2023-11-03", periods=N, freq="7D"),
    "1 month": pd.date_range("2020-01-31", periods=N, freq="ME"),
    "1 quarter": pd.date_range("2005-01-01", periods=N, freq="QS"),
    "1 year": pd.date_range("1960-01-01", periods=N, freq="YS"),
    "5": pd.Index(np.arange(N) * 5 + 10_000),
}
ARRANGEMENTS = (
    lambda table: table,
    lambda table: table.sort_values("when", kind="stable"),
    lambda table: table.sort_values("when", kind="stable", ascending=False),
)
GAUSSIAN = MODELS["gaussian"]


def saved(table, folder, cuts=(), suffix=".csv"):
    """A folder of the table's rows, cut into files at these rows."""
    folder.mkdir()
    for at, (start, stop) in enumerate(zip((0, *cuts), (*cuts, None), strict=True)):
        part = table[start:stop]
        save = part.to_csv if suffix == ".csv" else part.to_parquet
        save(folder / f"{at}{suffix}", index=False)
    return folder


def joined(scan, name="values"):
    return np.concatenate([getattr(chunk, name) for chunk, _ in scan.in_turn()])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("step", GRIDS)
def test_absent_rows_equal_blank_rows(step, suffix, tmp_path):
    case = 2 * list(GRIDS).index(step) + (suffix == ".csv")
    rng = np.random.default_rng(case)
    model = MODELS[("gaussian", "lags", "seasons", "durations")[case % 4]]
    values = model.sample([N, N], case).observations
    kept = rng.random((2, N)) > 0.15 * (step != "1 trading day")  # A few such days are holidays.
    kept[:, [0, -1]], kept[0, 20:33] = True, False
    kept = kept.ravel()
    table = pd.DataFrame(
        {"site": np.repeat(["a", "b"], N), "when": [*GRIDS[step]] * 2, "y": values}
    )
    table = ARRANGEMENTS[case % 3](table[kept])
    folder = saved(table, tmp_path / "in", np.sort(rng.integers(0, len(table), 3)), suffix)
    scan = mk.scan(folder, "y", "site", "when", piece_rows=int(rng.integers(5, 25)))
    blank = mk.Sequences(np.where(kept, values, np.nan), [N, N])

    with pytest.warns(mk.ReadingNote, match=f" {(~kept).sum()} missing step") as notes:
        np.testing.assert_allclose(model.log_likelihoods(scan), model.log_likelihoods(blank), 1e-9)
        fitted = mk.fit(scan, initial=model, max_iterations=1).model
    assert [note.category for note in notes].count(mk.ReadingNote) == 1
    assert (scan.step, fitted.step, scan.n_steps) == (step, step, kept.sum())
    assert_same(fitted, mk.fit(blank, initial=model, max_iterations=1).model, 1e-7)
    for method, column, expected in (
        ("viterbi", "state", model.decode(blank).indices),
        ("posterior", "p_1", model.posterior(blank)[:, 1]),
        ("filter", "p_1", model.filter(blank)[:, 1]),
    ):
        scan.decode(model, tmp_path / "out.parquet", method)
        written = pd.read_parquet(tmp_path / "out.parquet")[column]
        np.testing.assert_allclose(written, expected[table.index], atol=1e-9)


def panel(times, sites="ab"):
    """A row for each time and site, by time."""
    table = pd.DataFrame(
        [(site, time) for time in times for site in sites], columns=["site", "day"]
    )
    return table.assign(y=np.random.default_rng(0).normal(size=len(table)).round(3))


DAYS = pd.date_range("2024-02-01", periods=14).delete([4, 5, 9])
AUTUMN = pd.date_range("2023-11-04 23:00", periods=18, freq="20min", tz="America/New_York")
LOCAL = AUTUMN.delete(3).tz_localize(None)
TABLES = {
    "day first": panel(DAYS.strftime("%d/%m/%Y")),
    "month first": panel(DAYS.strftime("%m/%d/%Y")),
    "coded": panel([202310, 202311, 202312, 202401, 202402, 202405, 202406]),
    "fractions": panel([0, 0.5, 1, 1.5, 3, 3.5]),
    "equal times": panel(DAYS.repeat(2)),
    "irregular": panel([10_000, 10_003, 10_004, 10_011, 10_013, 10_029]),
    "autumn": panel(LOCAL),
    "zoned": panel(AUTUMN.delete(3)),
    "midnight": panel(LOCAL[:8].strftime("%H:%M")),
}


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("name", TABLES)
def test_the_cuts_change_nothing(name, direction, tmp_path):
    table = TABLES[name][::direction]
    for at, (rows, by) in enumerate(((table, "site"), (table[table.site == "a"], None))):
        rows.to_csv(tmp_path / "whole.csv", index=False)
        folder = saved(rows, tmp_path / str(at), range(2, len(rows), 2))
        for sort_by, piece_rows in (("day", 1), (None, None)):
            data = mk.read(tmp_path / "whole.csv", "y", by, sort_by)
            scan = mk.scan(folder, "y", by, sort_by, piece_rows=piece_rows)
            assert scan.step == data.step
            assert joined(scan).tolist() == data.values.tolist()
            assert data.times is None or (joined(scan, "times") == data.times).all()


@pytest.mark.parametrize("batch", [5, 7, 8, 9, 100])
def test_the_repeated_hour_keeps_file_order(batch, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_CHUNK_ROWS", batch)
    table = pd.DataFrame({"day": LOCAL, "y": np.arange(len(LOCAL))})
    for direction in (1, -1):
        scan = mk.scan(saved(table[::direction], tmp_path / str(direction)), "y", sort_by="day")
        assert joined(scan).tolist() == table.y.tolist()


@pytest.mark.parametrize(("frequency", "step", "by"), [("M", "month", "ab"), ("D", "day", "abc")])
def test_times_in_several_columns(frequency, step, by, tmp_path):
    days = pd.period_range("2022-12-20", periods=20, freq=frequency).delete([5, 6])
    table = pd.DataFrame({"a": days.year, "b": days.month, "c": days.day, "y": np.arange(18)})
    folder = saved(table.sample(frac=1, random_state=0), tmp_path / "in", [1, 2, 9])
    scan = mk.scan(folder, "y", sort_by=list(by), piece_rows=1)
    assert (scan.step, joined(scan).tolist()) == (f"1 {step}", list(range(18)))


def test_a_stated_step_overrules_a_models_which_overrules_the_inferred(tmp_path):
    values = np.array([0.1, 2.2, 1.9, 5.0, 4.1])
    folder = saved(pd.DataFrame({"t": [0, 2, 4, 6, 10], "y": values}), tmp_path / "in", [2])
    rows = {"1": [0, 2, 4, 6, 10], "2": [0, 1, 2, 3, 5], "row": [0, 1, 2, 3, 4]}
    for stated, own in (("auto", None), ("auto", "1"), ("auto", "row"), ("1", "row"), ("row", "1")):
        step, model = stated if stated != "auto" else own or "2", GAUSSIAN.replace(step=own)
        blank = np.full(rows[step][-1] + 1, np.nan)
        blank[rows[step]] = values
        scan = mk.scan(folder, "y", sort_by="t", step=stated)
        fit = mk.fit(scan, initial=model, max_iterations=1)
        assert fit.model.step == step
        expected = pytest.approx(GAUSSIAN.log_likelihood(blank), 1e-12)
        assert model.log_likelihood(scan) == expected and fit.history[0] == expected
        expected = pytest.approx(GAUSSIAN.decode(blank).log_probability, 1e-12)
        assert scan.decode(model, tmp_path / "out.csv") == expected
    with pytest.raises(ValueError, match="needs times"):
        mk.scan(folder, "y", step="day")


def test_slices_count_absent_steps_and_a_sample_keeps_the_step(tmp_path, monkeypatch):
    times = np.delete(np.arange(400), np.r_[3, 7:9, 100:150])
    table = pd.DataFrame({"t": times + 10_000, "y": GAUSSIAN.sample(len(times), 0).observations})
    scan = mk.scan(saved(table, tmp_path / "in", [3, 50]), "y", sort_by="t", piece_rows=30)
    starts = np.array([200, 2, 3, 96])
    with pytest.warns(mk.ReadingNote, match="3 gap.*after 10002.* 53 missing"):
        slices = scan.slice(starts, starts + 2)
    assert scan.gap_counts == (53, 3)
    assert slices.elapsed.tolist() == times[starts].tolist()
    assert slices.gaps.tolist() == [0, 0, 0, 1, 0, 0, 0, 50]
    monkeypatch.setattr(source, "COVERING_STEPS", 200)
    assert mk.fit(scan, 2, n_starts=1, max_iterations=2).model.step == "1"


@pytest.mark.parametrize("sort_by", [None, "day"])
@pytest.mark.parametrize("order", ["day", "site"])
def test_several_sequences_are_refused(order, sort_by, tmp_path, monkeypatch):
    table = panel(pd.date_range("2024-01-01", periods=40), "abc").sort_values(order, kind="stable")
    with pytest.raises(ValueError, match="the column 'site' separates"):
        mk.scan(saved(table, tmp_path / "in", range(3, 120, 3)), "y", sort_by=sort_by)
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 30)  # The head then holds only the first site.
    with pytest.raises(ValueError, match="the column 'site' separates"):
        GAUSSIAN.log_likelihood(mk.scan(saved(table, tmp_path / "one"), "y", sort_by=sort_by))


def test_dates_that_no_file_settles_are_refused(tmp_path):
    table = pd.DataFrame({"day": ["01/02/2024", "02/01/2024", "03/01/2024"], "y": [1.5, 2, 3]})
    folder = saved(table, tmp_path / "in", [1, 2])
    with pytest.raises(ValueError, match=r"0\.csv, line 2.* is ambiguous.*date_order"):
        GAUSSIAN.log_likelihood(mk.scan(folder, "y", sort_by="day"))
    assert joined(mk.scan(folder, "y", sort_by="day", date_order="dmy")).tolist() == [2, 3, 1.5]


def test_files_with_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("2024-01-05,4.5\n2024-01-03,3.5\n")
    (tmp_path / "b.csv").write_text("2024-01-02,2.5\n2024-01-01,1.5\n")
    scan = mk.scan(tmp_path)
    assert (scan.step, joined(scan).tolist()) == ("1 day", [1.5, 2.5, 3.5, 4.5])
    assert next(scan.in_turn())[0].columns is None


def test_the_sort_keeps_every_field(tmp_path):
    table = panel(range(10_000, 10_006), "abc")[::-1]
    table = table.assign(n=np.arange(18), word=["x", None, "z"] * 6, known=[None, "up"] * 9)
    table = table.assign(weight=table.site.map({"a": 0, "b": 2, "c": 0.5}), wind=table.y + 1)
    table.loc[[0, 1], "y"] = None
    table.to_csv(tmp_path / "whole.csv", index=False)
    roles = {"covariates": "wind", "known_states": "known", "weights": "weight"}
    roles |= {"columns": ["y", "n", "word"], "by": "site", "sort_by": "day"}
    (chunk, _), *others = mk.scan(saved(table, tmp_path / "in", [4, 9, 16]), **roles).in_turn()
    data = mk.read(tmp_path / "whole.csv", **roles)
    assert not others and (chunk.covariates["wind"] == data.covariates["wind"]).all()
    for name in ("values", "known_states", "weights", "names", "source_rows", "times"):
        assert pd.DataFrame(getattr(chunk, name)).equals(pd.DataFrame(getattr(data, name))), name


def test_weights_of_zero(tmp_path):
    table = panel(range(10_000, 10_004)).sort_values("site").assign(n=[0] * 4 + [3] * 4)
    scan = mk.scan(saved(table, tmp_path / "in", [4]), "y", "site", weights="n")
    assert GAUSSIAN.log_likelihood(scan) == pytest.approx(3 * GAUSSIAN.log_likelihood(table.y[4:]))
    with pytest.raises(ValueError, match="every weight is 0"):
        GAUSSIAN.log_likelihood(mk.scan(tmp_path / "in/0.csv", "y", "site", weights="n"))


def test_files_beyond_the_heads_may_change_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_HEADS", 1)
    table = pd.DataFrame({"t": range(202_449, 202_457), "y": np.arange(8) / 2})
    scan = mk.scan(saved(table, tmp_path / "in", [4]), "y", sort_by="t")
    assert (scan.step, joined(scan, "times").tolist()) == ("1", table.t.tolist())


@pytest.mark.parametrize("n_heads", [1, 100])
def test_numbers_in_one_file_and_dates_in_another_are_refused(n_heads, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_HEADS", n_heads)
    pd.DataFrame({"t": DAYS, "y": 0.5}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"t": [10_000, 10_001], "y": 0.5}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"not all written alike|b\.parquet, row 1.*like the"):
        GAUSSIAN.log_likelihood(mk.scan(tmp_path, "y", sort_by="t"))
