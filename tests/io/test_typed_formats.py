"""Parquet, JSON and workbooks give what they store, or a message that names the cause."""

import base64
import re
import zipfile
import zlib
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import markovia as mk
from markovia.io.tables.parquet import read_parquet
from markovia.io.tables.reading import open_table, request_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = ["1.0", "1", "12E3", "12000", "true", " 1", "'=1"]
XLS = (
    "eNrtWE1oE0EU/mZ2t/khaZOaiq0SQ8Faay/ixUtdFbUnS/WiqKBpk4O0JBKD2AparTkKgifFS6EXL1Uv/qCFevMgVOpB"
    "EIREjz0JCh7arG/e7moSc2hAQyv7Le/Nmzfv7bydeTM7u+8Wo8WZJ10l1GA/NJStAFoqdIIo4FYioHbLUqJb+oksDxsK"
    "AT9NZIuBl+G3PjWHar5LkHisvyYOfCY6i4sYymbSiSbiEMeQFCqGAaFT7kk8IGpFJ8fVznyU+Sbmj9j2FfMDrLnNfIBs"
    "i+I0Fs2hvn1OHp+S3dzWSlzgGft8ZM0edOCNyuPrd4Rta+Bg7kJyfH02xPUQZkEzN5jOpHPJ8SJiNIWz+G4lgG/uWl1I"
    "ePrm6gVI/6Na76ujvyt1YArWeaESsYAwljTVYmA0ezmdKyCEXkMpdKSS+eQKtpEEJlJnsvn0JUqIK0QTRJNBtUPzio5U"
    "regw53mIeAptLEc52yO0Z688/Lp0bGTYPMeaKd7F7b1+hwoOFm4oD3Ju/dVi8z722M38Jt91K8tdzGMUIZU9wx2OcHSa"
    "bW5xaw/1s5fx3txZIfeSXFg+/jxe+GLuInlusDQZm/tgzqCb3j0p8lfXNPpFv7h/T+GF6ZbC2RU+Me/8Y4fwy4gTu+W8"
    "0NqwiiCLUfutJ9vxVJnSDvIbzRhVnbm2gUdVqzuq6ontmjs6dk1STXO8RY33PLawLoozsppLtpc19ob0sy4Kn5jnaFVf"
    "yxocbntpNV7XZJB1UVw11Hxup5pwolLnGNswgMMUykJcQLMdpOPAqYJ6qeLBgwcPHjx48LCuIfgsZp88na8KPtv6nP86"
    "q0Rl7zfJf4sTyNKVp8/SI8hQmcNEQ/mzGYZw7yXW6OP+L1Q4Sb3nMIYRjmOs4fyl076ofJ41O0b+3hJqtP9yI3H+4/5/"
    "AmC9+T0="
)
"""By xlwt. Its second sheet has x, y and z of 1.5 to 3.5, but #DIV/0! in A3 and a formula in B4."""


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["a.parquet", "a.json"])
def test_text_stays_text_and_case_matters(name):
    frame = pd.DataFrame({"id": IDS, "x": range(7), "X": np.arange(7) + 0.5})
    getattr(frame, f"to_{name[2:]}")(name)
    data = mk.read(name, "X", by="id")
    assert data.names.tolist() == IDS
    assert data.values.tolist() == frame["X"].tolist()
    assert mk.read(name, "x").values.tolist() == list(range(7))
    assert mk.read(name, "id").values.tolist() == IDS


def test_prices_sent_as_text_are_numbers():
    prices = np.arange(20) + 0.25
    pd.DataFrame({"price": prices.astype(str)}).to_json("a.jsonl", orient="records", lines=True)
    assert mk.read("a.jsonl").values.tolist() == prices.tolist()


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_categories_keep_their_order_and_their_nulls(writer):
    levels, cells = ["low", "unused", "high"], ["high", None, "low", "low"]
    frame = pd.DataFrame({"x": pd.Categorical(cells, levels, ordered=True)})
    if writer == "polars":
        pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(levels))}).write_parquet("a")
    else:
        frame.to_parquet("a", row_group_size=3)
    data = mk.read("a")
    assert data.values.tolist() == cells
    assert data.levels["columns", "x"][:2] == (tuple(levels), True)


def test_zoned_nanoseconds():
    times = pd.to_datetime([1_700_000_000_000_000_002, 1_700_000_000_000_000_001], utc=True)
    pd.DataFrame({"t": times.tz_convert("Asia/Kolkata"), "x": [5, 6]}).to_parquet("a.parquet")
    table = open_table("a.parquet")
    np.testing.assert_array_equal(table.typed(0), times.tz_localize(None).to_numpy())
    assert str(table.time_zone(0)) == "Asia/Kolkata"
    assert table.texts(0)[0].as_py() == "2023-11-15 03:43:20.000000002+05:30"
    assert mk.read("a.parquet", sort_by="t").values.tolist() == [6, 5]


def test_numbers_keep_every_digit():
    ids = [2**63 + 1, 2**63 + 2]
    columns = {"u": pa.array(ids, "u8"), "d": list(map(Decimal, ids)), "n": [-999, 4]}
    pq.write_table(pa.table(columns | {"x": [Decimal("0.30"), None]}), "a.parquet")
    for by in "ud":
        assert mk.read("a.parquet", "x", by=by).names.tolist() == ids
    np.testing.assert_array_equal(mk.read("a.parquet", "x").values, [0.3, np.nan])
    np.testing.assert_array_equal(mk.read("a.parquet", "n", missing="-999").values, [np.nan, 4])


def test_an_index_is_observed_only_if_named():
    frame = pd.DataFrame({"x": [0.5, -1, 2.5, 3.5], "site": list("abab")})
    frame[frame.x > 0][["x"]].to_parquet("a.parquet")
    assert mk.read("a.parquet").values.tolist() == [0.5, 2.5, 3.5]
    frame.set_index("site").to_parquet("b.parquet")
    assert mk.read("b.parquet").columns == ("x",)
    assert mk.read("b.parquet", by="site").names.tolist() == ["a", "b"]


@pytest.mark.parametrize("group", [70_001, 300_000])
def test_parts_in_any_order_and_in_one_pass(group, tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": np.arange(300_000)}), path := tmp_path / "a.parquet", group)
    opened, iter_batches = [], pq.ParquetFile.iter_batches
    monkeypatch.setattr(
        pq.ParquetFile, "iter_batches", lambda *a, **k: opened.append(1) or iter_batches(*a, **k)
    )
    starts = list(range(0, 300_000, 10_000))
    for order in (starts, np.random.default_rng(0).permutation(starts).tolist()):
        for start in order:
            part = read_parquet(path, request_for(path, None), range(start, start + 10_000))
            np.testing.assert_array_equal(part.typed(0), np.arange(start, start + 10_000))
        assert order is not starts or len(opened) == 1


def test_a_damaged_page_is_named(tmp_path):
    pq.write_table(pa.table({"x": np.arange(5000) % 7}), path := tmp_path / "a.parquet")
    content = path.read_bytes()
    for damaged in (content[:4] + b"\xff" * 40 + content[44:], content[:-20]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.parquet is a damaged or unfinished Parquet"):
            mk.read(path)


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "values"])
@pytest.mark.parametrize("index", [[0, 2, 11], pd.date_range("2024-01-01", periods=3)])
def test_pandas_orients(orient, index, indent):
    frame = pd.DataFrame({"x": [0.5, None, 2.5], "y": [1.5, 2.0, 4.0]}, index)
    frame.to_json("a.json", orient=orient, indent=indent)
    np.testing.assert_array_equal(mk.read("a.json").values, frame)
    frame["x"].to_json("b.json", orient=orient.replace("columns", "index"), indent=indent)
    np.testing.assert_array_equal(mk.read("b.json").values, frame["x"])


@pytest.mark.parametrize("columns", [None, "x"])
@pytest.mark.parametrize("orient", ["index", "split", "table"])
def test_other_orients_are_refused(orient, columns):
    frame = pd.DataFrame({"x": [0.5, 2.5], "y": [1.5, 2.0]})
    for data in [frame] if orient == "index" else [frame, frame["x"]]:
        data.to_json("a.json", orient=orient)
        with pytest.raises(ValueError, match='orient="records"'):
            mk.read("a.json", columns)


def test_milliseconds_since_1970_are_times():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5]}, pd.date_range("2024-01-01", periods=3))
    frame.to_json("a.json")
    frame.reset_index(names="date").to_json("a.jsonl", orient="records", lines=True)
    for name in ("a.json", "a.jsonl"):
        np.testing.assert_array_equal(open_table(name).typed(0), frame.index.to_numpy())
        assert mk.read(name).columns == ("x",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": {"a": 1, "b": 2}, "y": {"a": 3, "b": 4}}', "name the outer keys"),
        ('{"status": "ok", "rows": [{"x": 1}, {"x": 2}]}', "not a table"),
        ('{"x": [1, 2], "y": [1]}', "makes no table"),
        ('{\n"x": [1, 2', "not valid JSON"),
        ("[]", "no rows"),
    ],
)
def test_json_that_is_no_table_is_refused(text, message, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        mk.read("a.json")


def _ods(name, odd):
    cell = '<table:table-cell office:value-type="{0}" office:value="{1}"><text:p>{1}</text:p></table:table-cell>'.format  # noqa: E501  # fmt: skip
    number = cell("float", 1.5)
    heading = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [heading.format("z") + heading.format("x"), number * 2, number + odd, number * 2]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{space}="urn:oasis:names:tc:opendocument:xmlns:{space}:1.0"'
        for space in ("office", "table", "text", "calcext")
    )
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def test_a_formula_with_no_saved_value_is_refused_where_it_is_used():
    rows = [["z", "x"], [1.5, 1.5], [1.5, "=A2+1"], [1.5, 1.5]]
    book = openpyxl.Workbook()
    with xlsxwriter.Workbook("zero.xlsx") as zero, xlsxwriter.Workbook("saved.xlsx") as saved:
        sheets = zero.add_worksheet(), saved.add_worksheet()
        for at, row in enumerate(rows):
            book.active.append(row)
            for sheet in sheets:
                sheet.write_row(at, 0, row)
        sheets[1].write_formula("B3", "=A2+1", None, 2.5)
    book.save("blank.xlsx")
    _ods("blank.ods", '<table:table-cell table:formula="of:=[.A2]+1"/>')
    assert mk.read("saved.xlsx", "x").values.tolist() == [1.5, 2.5, 1.5]
    for name in ("zero.xlsx", "blank.xlsx", "blank.ods"):
        assert mk.read(name, "z").values.tolist() == [1.5] * 3
        with pytest.raises(ValueError, match="row 3, column 'x': the formula has no saved value"):
            mk.read(name, "x")


def test_error_cells_in_xls_and_ods(tmp_path):
    (tmp_path / "a.xls").write_bytes(zlib.decompress(base64.b64decode(XLS)))
    _ods(
        "a.ods",
        '<table:table-cell table:formula="of:=1/0" office:value-type="string" '
        'office:string-value="" calcext:value-type="error"><text:p>#DIV/0!</text:p>'
        "</table:table-cell>",
    )
    for name in ("a.xls", "a.ods"):
        with pytest.raises(ValueError, match="row 3, column 'x': '#DIV/0!' is not a number"):
            mk.read(name, "x")
    with pytest.raises(ValueError, match="row 4, column 'y': the formula has no saved value"):
        mk.read("a.xls", "y")
    assert mk.read("a.xls", "z").values.tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize("prefix", ["", "x:"])
@pytest.mark.parametrize(
    ("cell", "right"),
    [
        ('<c r="B3" s="0"><f t="shared" si="0"/><v>2.5</v></c>', 2.5),
        ('<c r="B3"><f>A2-A2</f><v>0</v></c>', 0),
        ('<c r="B3" t="str"><f>""</f><v></v></c>', np.nan),
        ('<c r="B3" t="e"><f>1/0</f><v>#DIV/0!</v></c>', "'#DIV/0!' is not a number"),
        ('<c s="0" r="B3" t="n"><f>A2</f><v /></c>', "the formula has no saved value"),
        ("<c><f>A2</f></c>", "the formula has no saved value"),
    ],
)
def test_formulas_as_programs_save_them(cell, right, prefix):
    with xlsxwriter.Workbook("plain.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["z", 1.5, 1.5, 1.5])
        sheet.write_column("B1", ["x", 1.5, 9, 1.5])
        sheet.write_formula("A4", "=A2", None, 1.5)
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("a.xlsx", "w") as edited:
        for name in plain.namelist():
            xml = plain.read(name).decode().replace('<c r="B3"><v>9</v></c>', cell)
            if prefix and name.endswith("sheet1.xml"):
                xml = re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
            edited.writestr(name, xml)
    if isinstance(right, str):
        with pytest.raises(ValueError, match=f"row 3, column 'x': {right}"):
            mk.read("a.xlsx", "x")
    else:
        np.testing.assert_array_equal(mk.read("a.xlsx", "x").values, [1.5, right, 1.5])


def test_durations_keep_their_nanoseconds():
    pq.write_table(pa.table({"wait": pa.array([1, None], pa.duration("ns"))}), "a.parquet")
    assert open_table("a.parquet").texts(0).to_pylist() == ["1 ns", None]
