"""Rows out of time order are put right, and several sequences given as one are refused by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import markovia as mk
from markovia.data import as_sequences
from markovia.data.time.order import time_order

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")
DAYS = pd.date_range("2024-01-01", periods=40)
PRICES = pd.DataFrame({"when": DAYS, "x": np.arange(40) + 0.5})


@pytest.fixture(params=["frame", "file"])
def read(request, tmp_path):
    def from_file(frame, *roles, **options):
        frame.to_csv(tmp_path / "data.csv", index=False, date_format="%d/%m/%Y %H:%M")
        return mk.read(tmp_path / "data.csv", *roles, **options)

    return from_file if request.param == "file" else mk.Sequences.from_table


@pytest.mark.parametrize("frame", [PRICES, PRICES[::-1], PRICES.sample(frac=1, random_state=0)])
def test_a_column_of_dates_is_adopted(frame, read):
    for data in (read(frame), read(frame, "x"), as_sequences(frame), mk.Sequences(frame)):
        assert data.values.tolist() == PRICES.x.tolist() and data.step == "1 day"
        assert data.to_source_order(data.values).tolist() == frame.x.tolist()
    assert read(frame, step="row").values.tolist() == frame.x.tolist()
    assert as_sequences(frame, ["x"], step="row").values.tolist() == PRICES.x.tolist()


def test_arguments_by_row_follow_the_rows():
    frame = PRICES[::-1]
    data = mk.Sequences(pd.concat([frame, frame]), [40, 40], {"z": [*frame.x, *frame.x]})
    assert data.values.tolist() == data.covariates["z"].tolist() == PRICES.x.tolist() * 2


def test_other_dates_are_not_the_time(read):
    shuffled = DAYS[np.random.default_rng(0).permutation(40)]
    people = PRICES.assign(id=np.arange(40) // 10, when=DAYS[::-10].repeat(10))
    assert read(people, "x", "id").times is None
    assert read(PRICES.drop(columns="when").assign(date_of_birth=shuffled), "x").times is None
    assert read(PRICES.assign(when=shuffled, other=shuffled[::-1]), "x").times is None
    for other in ({"shipped": shuffled}, {"opened": DAYS[0]}, {"ends": DAYS + pd.Timedelta("3D")}):
        assert read(PRICES.assign(**other)[::-1], "x").times[0] == DAYS[0]


def test_years_are_adopted_only_if_the_rows_run_through_them(read):
    frame = pd.DataFrame({"Year": [2010, 2009, 2008, 2005, 2004], "x": [4, 3, 2, 1, 0]})
    assert read(frame, "x").gaps.tolist() == [0, 0, 2, 0, 0]
    assert read(frame.assign(Year=[2010, 1999, 2008, 2001, 2004]), "x").times is None


def test_an_unreadable_date_stops_only_rows_that_are_out_of_order(read):
    frame = PRICES.assign(when=DAYS.where(DAYS[30] != DAYS))
    with pytest.warns(UserWarning, match="the row has no time. The rows are taken as consecutive"):
        assert read(frame, "x").times is None
    with pytest.raises(ValueError, match="'when': the row has no time"):
        read(frame[::-1], "x")


def purchases(customer="customer", seed=0, unit="D"):
    """Sorted by date. Each of 30 customers is loyal, and may buy twice in a day."""
    rng = np.random.default_rng(seed)
    who, minutes = rng.integers(0, 30, 600), np.sort(rng.integers(0, 200 * 1440, 600))
    brand = np.where(rng.random(600) < 0.6, who % 5, rng.integers(0, 5, 600))
    dates = (DAYS[0] + pd.to_timedelta(minutes, "min")).floor(unit)
    return pd.DataFrame(
        {
            "date": dates,
            "channel": rng.choice(["web", "shop", "phone"], 600),
            "product": [f"p{n}" for n in rng.integers(0, 100, 600)],
            customer: [f"c{n}" for n in who],
            "brand": np.array(list("ABCDE"))[brand],
        }
    )


@pytest.mark.parametrize("sort_by", [None, "date"])
@pytest.mark.parametrize(
    ("name", "unit"), [("customer", "D"), ("acheteur", "D"), ("user_id", "min")]
)
def test_a_purchase_log_is_refused_by_name(name, unit, sort_by, read):
    log = purchases(name, unit=unit)
    for frame in (log, log[::-1], log.sort_values([name, "date"], kind="stable")):
        with pytest.raises(ValueError, match=f"column '{name}' separates.*by='{name}'.*step='row'"):
            read(frame, "brand", sort_by=sort_by)
        assert read(frame, "brand", name, sort_by).n_sequences == 30
        assert read(frame, "brand", sort_by=sort_by, step="row").n_sequences == 1


@pytest.mark.parametrize("seed", range(5))
def test_one_log_of_events_is_not_refused(seed, read):
    log = purchases(seed=seed).drop(columns="customer")
    assert read(log, "brand").values.tolist() == log.brand.tolist()
    log = purchases(seed=seed, unit="min").drop(columns="customer")
    by_channel = log.sort_values("channel", kind="stable")
    assert read(by_channel, "brand", sort_by="date").n_sequences == 1


def random_log(rng, count, per_day):
    days = np.sort(rng.integers(0, count // per_day, count))
    return pd.DataFrame({"date": DAYS[0] + pd.to_timedelta(days, "D")})


@pytest.mark.parametrize("n_buyers", [3, 5, 300])
@pytest.mark.parametrize("per_day", [0.3, 20])
def test_buyers_who_repeat_their_last_brand_are_found_under_any_name(n_buyers, per_day, read):
    rng = np.random.default_rng(0)
    who, last, brands = rng.integers(0, n_buyers, 2000), rng.integers(0, 4, n_buyers), []
    for buyer in who:
        last[buyer] = last[buyer] if rng.random() < 0.4 else rng.integers(4)
        brands.append("ABCD"[last[buyer]])
    log = random_log(rng, 2000, per_day).assign(qty=rng.integers(1, 30, 2000), k=who, brand=brands)
    for frame in (log, log.sort_values("k", kind="stable")):
        for sort_by in (None, "date"):
            with pytest.raises(ValueError, match="column 'k' separates"):
                read(frame, "brand", sort_by=sort_by, date_order="dmy")


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_only_bear_on_the_observations_are_not_refused(seed, read):
    rng = np.random.default_rng(seed)
    event = rng.choice([0, 1, 2], 3000, p=[0.5, 0.4, 0.1]).cumsum() % 6
    count, offer = rng.integers(1, 30, 3000), rng.integers(0, 2, 3000)
    log = random_log(rng, 3000, 10)
    for columns in (
        {"x": event, "user": rng.integers(0, 40, 3000), "user_id": rng.integers(0, 4, 3000)},
        {"x": event, "level": event % 3, "station": "Oslo"},
        {"x": count * rng.lognormal(0, 0.3, 3000), "n_items": count},
        {"x": np.linspace(0, 3, 3000) + 2 * offer + rng.normal(0, 0.3, 3000), "offer": offer},
    ):
        assert read(log.assign(**columns), "x").n_sequences == 1


def test_a_stacked_series_is_refused_with_a_remedy_that_works():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), DAYS, list("abc"))
    for stacked, level in ((wide.stack(), "level_1"), (wide.unstack(), "level_0")):
        remedy = rf"index level '{level}'.*Sequences.from_table\(data, by='{level}'\)"
        for convert in (as_sequences, mk.Sequences, lambda s: as_sequences(s.to_frame())):
            with pytest.raises(ValueError, match=remedy):
                convert(stacked)
        data = mk.Sequences.from_table(stacked, by=level)
        assert data.values.tolist() == wide.to_numpy().T.ravel().tolist()
    with pytest.raises(ValueError, match=r"row 40: the times start again.*as a list"):
        as_sequences(pd.concat([wide.a, wide.b]))
    assert mk.Sequences(pd.concat([wide.a, wide.b]), [40, 40]).source_rows is None


def test_a_second_key_is_asked_for(read):
    index = pd.MultiIndex.from_product(
        [DAYS, ["n", "s"], [7, 8, 9]], names=["date", "shop", "item"]
    )
    frame = pd.DataFrame({"x": np.arange(240) + 0.5}, index).reset_index()
    with pytest.raises(ValueError, match="'item' separates; add it to by="):
        read(frame, "x", "shop")
    with pytest.raises(ValueError, match=r"'shop'.*'item'"):
        read(frame, "x")
    assert read(frame, "x", ["shop", "item"]).n_sequences == 6


def test_equal_times_keep_their_order(read):
    frame = pd.DataFrame({"date": DAYS[[20, 19, 19, 18]], "x": [3, 1, 2, 0]})
    assert read(frame, "x").values.tolist() == [0, 1, 2, 3]
    assert read(frame, "x", sort_by="date").values.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("frequency", ["min", "10min", "30min", "h"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2024-10-26"),
        ("America/Chicago", "2024-11-02"),
        ("Australia/Sydney", "2024-04-06"),
    ],
)
def test_the_repeated_hour_of_autumn_keeps_its_order(frequency, zone, day, read):
    end = pd.Timestamp(day) + pd.Timedelta("32h")
    local = pd.date_range(f"{day} 20:00", end, freq=frequency, tz=zone).tz_localize(None)
    frame = pd.DataFrame({"time": local, "x": np.arange(len(local))})
    for rows in (frame, frame[::-1]):
        data = read(rows, "x", sort_by="time", date_order="dmy")
        assert data.values.tolist() == frame.x.tolist() and data.gaps is None
        assert time_order(data.times, data.offsets) is None


def test_two_rows_swapped_at_night_are_put_right():
    times = pd.date_range("2024-10-27", periods=20, freq="10min").to_numpy()
    swapped = [*range(13), 14, 13, *range(15, 20)]
    assert time_order(times[swapped], np.array([0, 20])).tolist() == swapped


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_the_tables_of_a_list_are_read_alike(make):
    days = ["02/01/2024", "01/02/2024"], ["05/01/2024"] * 2, ["14/01/2024", "13/01/2024"]
    data = as_sequences([make({"date": part, "x": [1, 2]}) for part in days])
    assert data.values.tolist() == [1, 2, 1, 2, 2, 1]
    assert data.times[0] == np.datetime64("2024-01-02")


def test_a_large_panel_is_refused_by_name():
    months = pd.date_range("2020", periods=3, freq="MS").repeat(60_000)
    frame = pd.DataFrame({"month": months, "ref": np.tile(np.arange(60_000) * 10, 3), "x": 0.5})
    with pytest.raises(ValueError, match="column 'ref' separates"):
        mk.Sequences.from_table(frame, "x")


@pytest.mark.parametrize("name", ["id", "station", "user_id", "kind"])
@pytest.mark.parametrize("n_values", [3, 20])
@pytest.mark.parametrize("n_repeated", [0, 1])
def test_a_random_column_does_not_divide_a_regular_grid(name, n_values, n_repeated, read):
    rng = np.random.default_rng(0)
    hours = DAYS[0] + pd.to_timedelta(np.sort([*range(500), *[40] * n_repeated]), "h")
    frame = pd.DataFrame({"date": hours, name: rng.integers(0, n_values, len(hours))})
    for x in (rng.normal(size=len(hours)), rng.normal(size=len(hours)).cumsum()):
        assert np.allclose(read(frame.assign(x=x), "x").values, x)


def test_sensors_that_take_turns_on_a_regular_grid_are_refused(read):
    walks = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0) % 8
    hours = pd.date_range(DAYS[0], periods=900, freq="h")
    frame = pd.DataFrame({"date": hours, "sensor": [*"abc"] * 300, "x": walks.ravel()})
    with pytest.raises(ValueError, match="column 'sensor' separates"):
        read(frame, "x")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize(("name", "clock"), [("time", "%H:%M"), ("hour", "%H")])
def test_hours_in_another_column_show_which_number_is_the_day(spelling, name, clock, read):
    hours = pd.date_range("2024-01-03", periods=80, freq="h")
    frame = pd.DataFrame({"date": hours.strftime(spelling), name: hours.strftime(clock), "x": 1.5})
    assert (read(frame, "x").times == hours).all()


def test_the_times_of_a_single_day_keep_their_date(read):
    hours = pd.date_range("2024-01-23", periods=8, freq="h")
    frame = pd.DataFrame({"date": "2024-01-23", "time": hours.strftime("%H:%M"), "x": 1.5})
    assert (read(frame, "x").times == hours).all()


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_dates_stored_as_text_are_adopted(suffix, tmp_path):
    frame = PRICES.assign(when=DAYS.strftime("%Y-%m-%d")).drop([5, 6])[::-1]
    frame.to_json(tmp_path / "data.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "data.parquet", index=False)
    assert (mk.read(tmp_path / f"data.{suffix}", "x").times == DAYS.delete([5, 6])).all()
    model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mk.Gaussian([5, 30], [90, 90]))
    expected = model.log_likelihood(PRICES.x.mask(PRICES.index.isin([5, 6])).to_numpy())
    assert model.log_likelihood(mk.scan(tmp_path / f"data.{suffix}", "x")) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("name", ["Q", "qtr", "m"])
def test_a_part_of_the_year_does_not_separate_sequences(name, read):
    steps = np.arange(80)
    frame = pd.DataFrame({"Year": 1990 + steps // 4, name: [f"Q{at % 4 + 1}" for at in steps]})
    assert read(frame.assign(x=steps + 0.5), "x").values.tolist() == (steps + 0.5).tolist()


def test_version_numbers_are_no_dates(read):
    frame = PRICES.drop(columns="when").assign(
        firmware=["1.3.15", "1.2.11", "2.1.10", "1.4.12"] * 10
    )
    assert read(frame, "x").values.tolist() == PRICES.x.tolist()
