"""Each form of a file gives what its clean twin gives, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.io.tables import blocks

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")

CLEAN = """site,date,level,sky
b,2024-01-13,2.5,rain
a,2024-01-02,,sun
b,2024-01-05,-0.75,sun
a,2023-12-30,1200.25,snow
b,2024-02-01,4,rain
"""
# By hand: site b and then site a, each in order of date.
RIGHT = [[-0.75, "sun"], [2.5, "rain"], [4, "rain"], [1200.25, "snow"], [None, "sun"]]
ROLES = {"columns": ["level", "sky"], "by": "site", "sort_by": "date"}
HEADER, BODY = CLEAN.split("\n", 1)


def listed(data):
    return np.where(data.values != data.values, None, data.values).tolist()


def with_dates(pattern):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"])
    return frame.to_csv(index=False, date_format=pattern)


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """Reads content as a file, in one block and in many."""
    if request.param == "large":
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)

    def read_content(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return mk.read(path, **options)

    return read_content


TWINS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "GBK title": ("每日水位和天气记录\n" + CLEAN).encode("gbk"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "River levels,,,\nExported 2024-03-01,,,\n,,,\n" + CLEAN,
    "comments": "# gauge 7\n" + CLEAN.replace("\na,2023", "\n# moved\na,2023"),
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,,\n",
    "padded": CLEAN.replace(",", " , "),
    "cased names": " Site ,DATE,Level,SKY\n" + BODY,
    "NA": CLEAN.replace(",,", ",NA,"),
    "R's row names": pd.read_csv(io.StringIO(CLEAN)).to_csv(quoting=csv.QUOTE_ALL, na_rep="NA"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "typographic minus": CLEAN.replace("-0.75", "−0.75"),
    "total": CLEAN + "Total,,1206,\n",
    "source line": CLEAN + "Source: the river authority\n",
    "repeated header": CLEAN.replace("\na,2023", f"\n{HEADER}\na,2023"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%y"),
    "month names": with_dates("%d-%b-%Y"),
    "times": with_dates("%m/%d/%Y %I:%M %p"),
    "Chinese dates": with_dates("%Y年%m月%d日"),
}


@pytest.mark.parametrize("form", TWINS)
def test_a_saved_table_reads_as_its_clean_twin(form, read):
    data = read(TWINS[form], **ROLES)
    assert listed(data) == RIGHT
    assert (data.lengths.tolist(), data.names.tolist()) == ([3, 2], ["b", "a"])
    assert data.source_rows.tolist() == [2, 0, 4, 3, 1]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a[1]'.parquet", "a.jsonl", "a.json"])
def test_typed_formats_read_as_the_clean_twin(name, tmp_path):
    frame, path = pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"]), tmp_path / name
    if path.suffix == ".xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl", date_format="iso")
    assert listed(mk.read(path, **ROLES)) == RIGHT


def test_a_merged_cell_fills_its_rows(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN)).sort_values("site", ascending=False)
    frame.set_index(["site", "date"]).to_excel(tmp_path / "a.xlsx", merge_cells=True)
    assert listed(mk.read(tmp_path / "a.xlsx", **ROLES)) == RIGHT


def test_an_error_in_a_sheet_is_named(tmp_path):
    frame = pd.DataFrame({"t": [1, 2, 3, 4], "x": [1.5, "#N/A", "#DIV/0!", 2.5]})
    frame.to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    with pytest.raises(ValueError, match="row 4, column 'x': '#DIV/0!' is not a number"):
        mk.read(tmp_path / "a.xlsx", "x")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert listed(mk.read("-", **ROLES)) == RIGHT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_chinese_names_and_symbols(encoding, read):
    content = "日期,天气\n1,晴\n2,多云\n3,小雨\n".encode(encoding)
    assert read(content, columns="天气").values.tolist() == ["晴", "多云", "小雨"]


def test_a_stated_encoding_overrules(read):
    content = "погода\nснег\nдождь\n".encode("cp1251")
    assert read(content, columns="погода", encoding="cp1251").values.tolist() == ["снег", "дождь"]
    with pytest.raises(ValueError, match="is not utf-8 text"):
        read(content, encoding="utf-8")
    with pytest.raises(ValueError, match="unknown encoding 'utf-9'"):
        read(content, encoding="utf-9")


BAD_FILES = [
    (CLEAN.replace("2.5", "2.5x"), r"line 2, column 'level': '2.5x' is not a number"),
    ("Title\n\n" + CLEAN.replace(",4,", ",#DIV/0!,"), r"line 8, column 'level': '#DIV/0!'"),
    (CLEAN.replace("2024-02-01", "soon"), r"line 6, column 'date': 'soon' is not"),
    (CLEAN.replace("2024-02-01", ""), r"line 6, column 'date': the row has no time"),
    (CLEAN.replace("\na,2023", "\n,2023"), r"line 5, column 'site': the row has no sequence"),
    (CLEAN.replace("4,rain", "4,Rain"), r"line 6, column 'sky': 'Rain' is spelled 'rain'"),
    (CLEAN.replace("1200.25", "1,200.25"), r"line 5 has 5 cells, but the header has 4"),
    (CLEAN.replace("snow", '"snow'), r"line 5: a quotation mark is not closed"),
    (CLEAN.replace("level", "levels"), r"unknown column 'level'; did you mean 'levels'"),
    (CLEAN.replace("sky", "level"), r"has 2 columns called 'level'"),
    (HEADER, "has no rows of data"),
    (" \n", "is empty"),
    (gzip.compress(CLEAN.encode())[:-9], "damaged or unfinished gzip"),
    (b"PK\x03\x04 cut short", "not a readable workbook"),
    (b"PAR1\x15\0\0 cut short", "damaged or unfinished Parquet"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=[m for _, m in BAD_FILES])
def test_an_error_names_its_place(content, message, read):
    with pytest.raises(ValueError, match=rf"data\.csv.*{message}"):
        read(content, **ROLES)


def test_ambiguous_dates_are_named_and_can_be_settled(read):
    content = "day,x\n01/02/2024,1\n02/01/2024,2\n"
    with pytest.raises(ValueError, match=r"line 2.*ambiguous.*date_order='dmy'"):
        read(content, columns="x", sort_by="day")
    assert read(content, columns="x", sort_by="day", date_order="dmy").values.tolist() == [2, 1]
    assert read(content, columns="x", sort_by="day", date_order="mdy").values.tolist() == [1, 2]


def test_an_ambiguous_number_is_named_and_can_be_settled(read):
    content = "day\tx\n1\t1,250\n2\t2,500\n"
    with pytest.raises(ValueError, match="'1,250' may have decimals or thousands"):
        read(content, columns="x")
    assert read(content, columns="x", decimal=",").values.tolist() == [1.25, 2.5]
    assert read(content, columns="x", decimal=".").values.tolist() == [1250, 2500]


def test_dates_that_run_backwards_are_put_in_order(read):
    data = read("day,x\n2024-03-03,5\n2024-03-02,4\n2024-03-01,7\n", columns="x")
    assert data.values.tolist() == [7, 4, 5]


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("3\n1\n4\n", {}, [3, 1, 4]),
        ("x\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("x\n3\nNA\n4\n", {}, [3, None, 4]),
        ("x\n3\n-999\n4\n", {"missing": "-999"}, [3, None, 4]),
        ("x,y\n1,5\n,\n3,4\n", {}, [[1, 5], [None, None], [3, 4]]),
        ("zip\n007\n7\n010\n", {}, ["007", "7", "010"]),
        ("rain\n0\n1-5\n6+\n0\n1-5\n", {}, ["0", "1-5", "6+", "0", "1-5"]),
        ("on\nTRUE\nFALSE\n", {}, [True, False]),
        ("id\n9007199254740993\n9007199254740992\n", {}, [2**53 + 1, 2**53]),
        ("x\n0.1234567890123456789\n5e-324\n", {}, [0.1234567890123456789, 5e-324]),
        ("day,x\n2024-01-01,5\n2024-01-02,6\n", {}, [5, 6]),
        ("t,x\nweek 10,1\nweek 9,2\n", {"columns": "x", "sort_by": "t"}, [2, 1]),
        ("t,x\nQ1 1955,1\nQ4 1954,2\n", {"columns": "x", "sort_by": "t"}, [2, 1]),
    ],
)
def test_what_cells_mean(content, options, values, read):
    assert listed(read(content, **options)) == values


def test_a_wide_table_has_a_sequence_in_each_row(read):
    content = "id,w,t1,t2,t3\np,2,a,b,a\nq,0.5,b,,\nr,1,,a,\n"
    data = read(content, columns="t1:t3", by="id", weights="w", wide=True)
    assert listed(data) == ["a", "b", "a", "b", None, "a"]
    assert (data.lengths.tolist(), data.weights.tolist()) == ([3, 1, 2], [2, 0.5, 1])


@pytest.mark.parametrize(
    ("content", "values", "lengths"),
    [
        ("sun rain sun\nrain rain\n", ["sun", "rain", "sun", "rain", "rain"], [3, 2]),
        ("sun\nrain\nsun\nsun\nrain\n", ["sun", "rain", "sun", "sun", "rain"], [5]),
        ("HTTH\n", list("HTTH"), [4]),
        ("dry, damp, soggy", ["dry", "damp", "soggy"], [3]),
        ("so , it is\nit is\n", ["so", ",", "it", "is", "it", "is"], [4, 2]),
        (">one x\nACgt\nAC\n\n>two\nGGNAAAAAAAAA\n", [*"ACGTACGG", None, *"A" * 9], [6, 12]),
    ],
)
def test_symbols_and_fasta(content, values, lengths, read):
    data = read(content, "data.txt")
    assert (listed(data), data.lengths.tolist()) == (values, lengths)


def test_a_large_file_keeps_every_bit_and_names_a_late_error(tmp_path):
    values = np.random.default_rng(0).normal(size=40_000) * 1e3
    start = datetime.datetime(2020, 1, 1)
    lines = [f"{start - datetime.timedelta(hours=at)},{x}" for at, x in enumerate(values)]
    (path := tmp_path / "large.csv").write_text("\n".join(["time,x", *lines]))
    np.testing.assert_array_equal(mk.read(path, "x", sort_by="time").values, values[::-1])
    lines[39_000] += "?"
    path.write_text("\n".join(["time,x", *lines]))
    with pytest.raises(ValueError, match="line 39002, column 'x'"):
        mk.read(path, "x")


def test_a_bad_json_line_is_named(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"x": 1}) + '\n{"x": }\n')
    with pytest.raises(ValueError, match="line 2: not one JSON value"):
        mk.read(path)


@pytest.mark.parametrize(
    ("name", "first", "last"), [("biofam.csv", "a15", "a30"), ("mvad.csv", "Jul.93", "Jun.99")]
)
def test_wide_reference_tables_match_pandas(name, first, last, reference_data):
    expected = pd.read_csv(reference_data / name).loc[:, first:last].to_numpy()
    data = mk.read(reference_data / name, f"{first}:{last}", wide=True)
    assert data.values.tolist() == expected.ravel().tolist()
    assert data.lengths.tolist() == [expected.shape[1]] * len(expected)


@pytest.mark.parametrize(
    ("name", "bases"), [("lambda_phage.fasta", 48_502), ("c_diphtheriae.fasta.gz", 2_463_666)]
)
def test_genomes(name, bases, reference_data):
    with (gzip.open if name.endswith(".gz") else open)(reference_data / name, "rt") as file:
        expected = "".join(line.strip() for line in file if line[0] != ">")
    data = mk.read(reference_data / name)
    assert data.lengths.tolist() == [bases]
    assert "".join(data.values.tolist()) == expected


def test_a_matrix_separated_by_spaces_is_found_under_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "chain.csv").write_text("0 1\n1 0\n")
    assert mk.read_chain("~/chain.csv") == mk.MarkovChain([[0, 1], [1, 0]])
