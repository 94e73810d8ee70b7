"""Times come out of every spelling, code, column and index. The expected dates are pandas' own."""

import datetime
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import markovia as mk
from markovia.data import as_sequences
from markovia.data.tables.frames import FrameTable
from markovia.data.tables.layout import Layout
from markovia.data.tables.timing import time_column
from markovia.data.time.spellings import is_time
from markovia.data.time.values import readings

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")


def grid(frequency, count=60, start="2019-11-25"):
    """A regular index that lacks its 21st and 22nd times."""
    return pd.date_range(start, periods=count, freq=frequency).delete([20, 21])


def assert_on_grid(data, index=None):
    assert data.gaps is not None and {
        int(at): data.gaps[at] for at in np.flatnonzero(data.gaps)
    } == {20: 2}
    assert data.values.tolist() == list(range(data.n_steps))
    if index is not None:
        np.testing.assert_array_equal(data.times, index.to_numpy())


def newest_first(**columns):
    table = {name: list(column)[::-1] for name, column in columns.items()}
    return table | {"x": list(range(len(next(iter(table.values())))))[::-1]}


SPELLINGS = {
    "D": "%Y-%m-%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%y|%y/%m/%d|%m/%d/%y|%d-%b-%y|%B %d, %Y|%a %d %b %Y"
    "|%Y年%m月%d日|%Y%m%d|%Y%j|%d%b%Y|%G-W%V-%u",
    "MS": "%Y-%m|%b %Y|%b-%y|%m/%Y|%d/%m/%Y|%m/%d/%Y|%Y%m|%Y.%m|%YM%m|%Y %B",
    "W-MON": "%G-W%V|%G%V|%GW%V|Week %V %G",
    "h": "%Y%m%d%H|%Y-%m-%dT%H|%m/%d/%Y %I %p|%Y-%m-%d %H",
    "50min": "%d/%m/%Y %H:%M|%m/%d/%Y %I:%M:%S %p|%Y%m%d%H%M|%Y%m%d%H%M%S|%Y%m%dT%H%M%S"
    "|%a %b %d %H:%M:%S %Y|%d/%b/%Y:%H:%M:%S|%Y:%m:%d %H:%M:%S|%d.%m.%Y, %H:%M|%Y-%m-%d %Hh%M"
    "|%Y-%m-%d %H.%M.%S|%H:%M %d/%m/%Y|%Y-%m-%d_%H-%M-%S|%Y%m%d %H:%M|%Y-%m-%d %H:%M EST",
    "250ms": "%d/%m/%Y %H:%M:%S.%f|%Y-%m-%d %H:%M:%S,%f",
}


@pytest.mark.parametrize(
    ("frequency", "spelling"), [(f, s) for f, all_ in SPELLINGS.items() for s in all_.split("|")]
)
def test_every_spelling_gives_the_same_times(frequency, spelling):
    index = grid(frequency)
    table = newest_first(t=index.strftime(spelling))
    assert_on_grid(mk.Sequences.from_table(table, "x", sort_by="t"), index)
    assert_on_grid(mk.Sequences(table["x"], times=table["t"]), index)
    assert is_time(table["t"][0]) != table["t"][0].replace(".", "", 1).isdigit()


@pytest.mark.parametrize("form", ["{}Q{}", "Q{1} {0}", "{}-q{}", "{}{}", "{}.{}", "{1}Q{0}"])
def test_quarters_are_dates(form):
    index = grid("QS", start="1954-07-01")
    table = newest_first(t=map(form.format, index.year, index.quarter))
    assert_on_grid(mk.Sequences.from_table(table, "x", sort_by="t"), index)


@pytest.mark.parametrize("spelling", ["%H:%M", "%I:%M %p", "%H%M", "%H%M%S"])
def test_times_of_day_run_through_midnight(spelling):
    table = newest_first(t=grid("10min", start="2024-01-01 19:00").strftime(spelling))
    assert_on_grid(mk.Sequences.from_table(table, "x", sort_by="t"))
    assert_on_grid(mk.Sequences(table["x"], times=table["t"]))


@pytest.mark.parametrize("first", [0, 1, 1901, 1950, 2001, 20_001, 200_001, 1_700_000_000])
def test_plain_numbers_stay_numbers(first):
    numbers = np.delete(np.arange(first, first + 58), [20, 21])
    data = mk.Sequences.from_table(newest_first(t=numbers), "x", sort_by="t")
    assert_on_grid(data)
    assert data.times.tolist() == numbers.tolist()


def test_numbered_labels_are_whole_numbers():
    weeks = [f"week {n}" for n in np.delete(np.arange(30), [20, 21])]
    assert_on_grid(mk.Sequences.from_table(newest_first(t=weeks), "x", sort_by="t"))


@pytest.mark.parametrize(
    ("frequency", "parts"),
    [
        ("MS", "year month"),
        ("QS", "year quarter"),
        ("D", "year month day"),
        ("D", "year day_of_year"),
        ("h", "year month day hour"),
        ("50min", "year month day hour minute"),
        ("50min", "date time"),
        ("h", "date hour"),
    ],
)
def test_columns_combine_into_one_time(frequency, parts):
    index = grid(frequency)
    table = newest_first(**{part: getattr(index, part) for part in parts.split()})
    assert_on_grid(mk.Sequences.from_table(table, "x", sort_by=parts.split()), index)
    if "day_of_year" not in parts:
        assert_on_grid(mk.Sequences.from_table(table), index)


def test_other_columns_break_ties():
    table = {"year": [2021, 2020, 2020, 2021], "visit": [2, 2, 1, 1], "x": [3, 1, 0, 2]}
    data = mk.Sequences.from_table(table, "x", sort_by=["year", "visit"])
    assert (data.values.tolist(), data.times.tolist()) == ([0, 1, 2, 3], [2020, 2020, 2021, 2021])


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_firsts_of_one_years_months_are_monthly(spelling):
    words = pd.date_range("2024-01-01", periods=12, freq="MS").strftime(spelling)
    assert mk.Sequences(np.arange(12), times=words).step == "1 month"
    hours = pd.date_range("2024-01-01", periods=12 * 24, freq="h")
    data = mk.Sequences(np.arange(len(hours)), times=hours.strftime(f"{spelling} %H:%M"))
    np.testing.assert_array_equal(data.times, hours.to_numpy())


def test_chunks_can_agree_on_a_reading():
    chunks = [
        FrameTable({"t": [f"01/{d:02}/2024" for d in days], "x": days}) for days in ([1, 2], [13])
    ]
    first, second = (readings([time_column(chunk, 0)]) for chunk in chunks)
    (shared,) = set(first) & set(second)
    times = Layout(("x",), sort_by=("t",), reading=shared).fields(chunks[0])["times"]
    assert times.values.astype(str).tolist() == ["2024-01-01", "2024-01-02"]


ZONE = zoneinfo.ZoneInfo("Europe/Paris")
ZONED = grid("h", start=pd.Timestamp("2024-10-26 20:00", tz=ZONE))


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("t"),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"t": object}),
        lambda frame: frame.astype({"t": str}),
        lambda frame: dict(frame.items()),
        pl.from_pandas,
        pa.table,
    ],
)
def test_zoned_times_are_in_utc(make):
    frame = make(pd.DataFrame(newest_first(t=ZONED)))
    for data in (
        mk.Sequences.from_table(frame, sort_by="t"),
        as_sequences(frame),
        mk.Sequences(frame),
    ):
        assert_on_grid(data, ZONED.tz_convert(None))
        assert data.time_zone.utcoffset(datetime.datetime(2024, 1, 1)).seconds == 3600


@pytest.mark.parametrize(
    "index",
    [
        grid("D"),
        grid("MS").to_period("M"),
        grid("QS").to_period("Q"),
        grid("h") - grid("h")[0],
        pd.Index(grid("D").date),
        grid("D").strftime("%Y-%m-%d"),
        pd.MultiIndex.from_product([["a"], grid("D")]),
    ],
)
def test_an_index_gives_times(index):
    series = pd.Series(range(len(index)), index, name="x")[::-1]
    for given in (series, series.to_frame(), [series], [series.to_frame()]):
        assert_on_grid(as_sequences(given))
        assert_on_grid(mk.Sequences(given))
        as_given = mk.Sequences(given, step="row")
        assert as_given.times is None and as_given.values.tolist() == series.tolist()
    assert_on_grid(mk.Sequences.from_table(series))
    for several in ([series, series[::-1]], [series.to_frame(), series[::-1].to_frame()]):
        data = as_sequences(several)
        assert np.flatnonzero(data.gaps).tolist() == [20, len(index) + 20]
        assert data.to_source_order(data.values).tolist() == [*series, *series[::-1]]


def test_a_column_of_periods_gives_times():
    frame = pd.DataFrame(newest_first(t=grid("MS").to_period("M")))
    assert_on_grid(as_sequences(frame), grid("MS"))


def test_an_integer_index_is_no_time():
    series = pd.Series([1.5, 2.5, 3.5], [2003, 2002, 2000])
    assert as_sequences(series).times is None and as_sequences(series.to_frame()).times is None


def test_ordered_categories_give_no_times():
    frame = pd.DataFrame({"t": pd.Categorical(["c", "a"], ["a", "b", "c"], True), "x": [1, 0]})
    data = mk.Sequences.from_table(frame, sort_by="t")
    assert data.times is None and data.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-01", None], "row 1 has no time"),
        (["2024-01-01", "soon"], "'soon' in row 1 is not a number"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "in row 1 is not a number"),
        (["01/02/2024", "02/01/2024"], "may come first; write the year first"),
    ],
)
def test_a_bad_time_is_named(times, message):
    with pytest.raises(ValueError, match=message):
        mk.Sequences([1, 2], times=times)


def test_an_arrow_dictionary_keeps_its_nulls():
    column = pa.array(["a", None, "b", "b"]).dictionary_encode()
    for given in (column, pa.chunked_array([column]), pa.table({"x": column}), {"x": column}):
        assert as_sequences(given).values.tolist() == ["a", None, "b", "b"]


def test_months_after_a_point_must_be_padded():
    words = list(map("{}.{}".format, grid("MS").year, grid("MS").month))
    with pytest.raises(ValueError, match="write 1990-10"):
        mk.Sequences.from_table(newest_first(t=words), sort_by="t")
    with pytest.raises(ValueError, match="write 1990-10"):
        mk.Sequences(np.arange(len(words)), times=words)


def test_waves_within_years_have_no_gaps():
    table = newest_first(t=[f"{year} wave {n}" for year in (2020, 2021) for n in (1, 2, 3, 4, 5)])
    for data in (
        mk.Sequences.from_table(table, sort_by="t"),
        mk.Sequences(table["x"], times=table["t"]),
    ):
        assert data.gaps is None and data.values.tolist() == list(range(10))


def test_dates_are_not_observed():
    frame = pd.DataFrame(newest_first(t=grid("D"))).assign(born=pd.Timestamp("1990"))
    in_levels = pd.concat({"a": frame.set_index("t")[["x"]]}, axis=1)
    for given in (frame, frame.set_index("t", drop=False), in_levels):
        assert_on_grid(as_sequences(given), grid("D"))
    assert as_sequences(frame[:1]).columns == ("x",)


@pytest.mark.parametrize("hours", [24, 6])
def test_a_spreadsheet_s_numbers_for_dates(hours):
    """Excel shows 3 January 2024 as 45294."""
    steps = np.array([0, 1, 2, 3, 7, 8, 9])
    data = mk.Sequences.from_table({"Date": 45294 + steps * hours / 24, "x": steps}, "x")
    assert (data.times == np.datetime64("2024-01-03") + steps * np.timedelta64(hours, "h")).all()
    assert data.gaps.tolist() == [0, 0, 0, 0, 3, 0, 0]
