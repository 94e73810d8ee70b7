"""Output keeps the user's rows, order, columns and text."""

import csv
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import markovia as mk
from markovia.cli.launcher import main
from markovia.data.tables.layout import Layout
from markovia.io.tables.reading import read_table_data
from markovia.io.tables.row_formatter import RowFormatter
from markovia.io.tables.writing import Rows, write_chunks, write_table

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


def test_no_text_becomes_a_formula_or_splits_a_row(tmp_path):
    states = ["=1+1", "'=1+1", "@SUM(A1)", "-2+3", "+", "-", 'a,"b"', "a\rb"]
    shown = ["'=1+1", "''=1+1", "'@SUM(A1)", "'-2+3", *states[4:]]
    write_table(path := tmp_path / "out.csv", {"=x": np.full(8, -0.5), "state": np.array(states)})
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [["'=x", "state"], *(["-0.5", text] for text in shown)]
    lines = "".join(RowFormatter().line([-0.5, state]) for state in states)
    assert path.read_bytes().decode().endswith(lines)
    assert mk.read(path, "state").values.tolist() == states


@pytest.mark.parametrize("name", ["out.jsonl", "out.json"])
def test_json_is_strict(name, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"x": 1, "n": {"a": [1]}}\n{"x": 2}\n{"x": 3, "n": []}\n')
    source = read_table_data(tmp_path / "in.jsonl", Layout(columns=("x",)))
    source.write(tmp_path / name, {"p": [-np.inf, np.nan, 1.0], "s": ['"\\', "\r\x01", "é"]})
    text = (tmp_path / name).read_text("utf-8")
    text = text if name == "out.json" else f"[{','.join(text.splitlines())}]"
    assert json.loads(text, parse_constant=pytest.fail) == [
        {"x": 1, "n": {"a": [1]}, "p": "-inf", "s": '"\\'},
        {"x": 2, "n": None, "p": None, "s": "\r\x01"},
        {"x": 3, "n": [], "p": 1.0, "s": "é"},
    ]


def test_a_frame_comes_back_with_its_index_and_categories(tmp_path):
    times = pd.to_datetime([1, 2], utc=True).tz_convert("Europe/Paris")
    kinds = pd.Categorical(["b", None], ["c", "b", "a"], ordered=True)
    frame = pd.DataFrame({"x": [0.5, 1], "X": pd.array([1, None]), "k": kinds}, times)
    frame.to_parquet(tmp_path / "in.parquet")
    source = read_table_data(tmp_path / "in.parquet", Layout(columns=("x",)))
    for suffix in ("parquet", "csv", "xlsx", "jsonl"):
        source.write(tmp_path / f"out.{suffix}", {"state": np.array([1, 0])})
    written = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(written, frame.assign(state=[1, 0]))
    time = "1970-01-01 01:00:00.000000001+01:00"
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == f"0.5,1,b,{time},1"
    assert pd.read_excel(tmp_path / "out.xlsx").iloc[0].tolist() == [0.5, 1, "b", time, 1]


READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "xlsx": pd.read_excel,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False, precise_float=True),
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("method", ["viterbi", "posterior", "filter"])
def test_a_scan_writes_what_memory_does(method, suffix, tmp_path):
    weeds = np.random.default_rng(0).choice(["dry", "damp", "soggy"], 30)
    columns = {"weed": weeds, "late": [None] * 20 + ["a"] * 10, "n": [*"1" * 25, *["1.5"] * 5]}
    columns |= {"code": ["1.50"] * 25 + ["x"] * 5} if suffix != "xlsx" else {}
    pd.DataFrame(columns).to_csv(source := tmp_path / "in.csv", index=False)
    whole, scanned = (tmp_path / f"{name}.{suffix}" for name in ("whole", "scanned"))
    options = ["--columns", "weed", "--method", method, "-o", str(whole)]
    assert not main(["decode", "example:seaweed", str(source), *options])
    mk.scan(source, "weed", piece_rows=8).decode(mk.load("example:seaweed"), scanned, method)
    pd.testing.assert_frame_equal(READERS[suffix](scanned), READERS[suffix](whole), atol=1e-12)


@pytest.mark.parametrize("suffix", READERS)
def test_an_interrupt_leaves_the_old_file(suffix, tmp_path):
    def chunks():
        yield Rows(RESULTS)
        raise KeyboardInterrupt

    (path := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_chunks(path, chunks)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_takes_one_line(tmp_path):
    script = """
import resource
from markovia.cli.launcher import main
for steps, limit, suffix in [(9999, 999, s) for s in %r] + [(2, 999, "xlsx"), (2, 4000, "xlsx")]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    main(["chain", "forecast", "in.csv", "--steps", str(steps), "-o", f"out.{suffix}"])
"""
    (tmp_path / "in.csv").write_text("a,b\n0.5,0.5\n1,0\n")
    command = [sys.executable, "-B", "-c", script.replace("%r", repr(list(READERS)))]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    suffixes = [*READERS, "xlsx", "xlsx"]
    assert lines.splitlines() == [f"markovia: out.{end}: File too large" for end in suffixes]
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("suffix", READERS)
def test_a_fitted_matrix_is_written_in_the_format_named(suffix, tmp_path):
    (source := tmp_path / "in.csv").write_text("s\n=a\n=a\nb\n=a\n")
    path = tmp_path / f"matrix.{suffix}"
    assert not main(["chain", "fit", str(source), "--columns", "s", "-o", str(path)])
    assert READERS[suffix](path).iloc[:, 1:].to_numpy().tolist() == [[0.5, 0.5], [1, 0]]
    assert list(mk.read_chain(path).states) == ["=a", "b"]
    assert main(["chain", "fit", str(source), "-o", str(tmp_path / "matrix.png")]) == 1
