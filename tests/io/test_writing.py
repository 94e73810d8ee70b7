"""Output keeps the user's rows, order, columns and text."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from markovia.data.tables.layout import Layout
from markovia.io.tables.reading import read_table_data
from markovia.io.tables.writing import write_table

ROWS = [
    ["id", "state", "x", "remark"],
    ["007", "WA", "1.50", "=1+1"],
    ["008", "OR", "NA", 'two\nlines, "quoted"'],
    ["009", "", "1e3", "晴 <b>"],
]
RESULTS = {"state": np.array(["=low", "high", "high"]), "p": np.array([0.1, 1 / 3, 1.0])}


@pytest.fixture
def source(tmp_path):
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(ROWS)
    return read_table_data(tmp_path / "in.csv", Layout(columns=("x",)))


def test_text_output_keeps_each_cell_as_written(source, tmp_path):
    source.write(tmp_path / "out.csv", RESULTS)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == [*ROWS[0], "state_2", "p"]
    assert [row[:4] for row in rows] == ROWS[1:]
    assert [float(row[5]) for row in rows] == [0.1, 1 / 3, 1.0]


def test_no_value_is_an_empty_cell(source, tmp_path):
    results = {"s": np.array([None, 1, 0]), "p": np.array([np.nan, -np.inf, 0.5])}
    source.write(tmp_path / "out.csv", results)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        assert [row[4:] for row in csv.reader(file)][1:] == [["", ""], ["1", "-inf"], ["0", "0.5"]]


def test_text_stays_text_in_a_workbook(source, tmp_path):
    source.write(tmp_path / "out.xlsx", RESULTS)
    first = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in first] == ["007", "WA", 1.5, "=1+1", "=low", 0.1]
    assert [cell.data_type for cell in first] == list("ssnssn")


def test_typed_formats(source, tmp_path):
    source.write(tmp_path / "out.parquet", RESULTS)
    source.write(tmp_path / "out.jsonl", RESULTS)
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert frame["id"].tolist() == ["007", "008", "009"]
    np.testing.assert_array_equal(frame["x"], [1.5, np.nan, 1000])
    second = json.loads((tmp_path / "out.jsonl").read_text("utf-8").splitlines()[1])
    assert list(second.values()) == ["008", "OR", None, ROWS[2][3], "high", 1 / 3]


def test_parquet_keeps_its_types(tmp_path):
    times = pd.to_datetime(["2024-01-02 03:04", "2024-01-01 00:00"]).as_unit("us")
    frame = pd.DataFrame({"t": times, "x": np.float32([1.5, 2]), "tags": [[1], [2, 3]]})
    frame.to_parquet(tmp_path / "in.parquet")
    source = read_table_data(tmp_path / "in.parquet", Layout(columns=("x",), sort_by=("t",)))
    source.write(tmp_path / "out.parquet", {"state": np.array([1, 0])})
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), frame.assign(state=[1, 0])
    )


def test_a_spreadsheet_gets_its_own_dialect_back(tmp_path):
    (tmp_path / "in.csv").write_text("Größe;x\na;1,5\n", "utf-8-sig")
    read_table_data(tmp_path / "in.csv", Layout(columns=("x",))).write(
        tmp_path / "o.csv", {"p": [0.5]}
    )
    assert (tmp_path / "o.csv").read_text("utf-8") == "\ufeffGröße;x;p\na;1,5;0,5\n"


def test_a_wide_table_gets_a_column_for_each_step(tmp_path):
    (tmp_path / "in.csv").write_text("id,t1,t2\np,a,b\nq,b,\n")
    source = read_table_data(tmp_path / "in.csv", Layout(columns=("t1:t2",), wide=True))
    source.write(tmp_path / "out.csv", {"state": np.array([0, 1, 1])})
    assert (tmp_path / "out.csv").read_text() == "id,t1,t2,state_t1,state_t2\np,a,b,0,1\nq,b,,1,\n"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"name a \.csv"):
        write_table(tmp_path / "out.xls", RESULTS)
    assert list(tmp_path.iterdir()) == []
