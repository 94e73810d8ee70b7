"""A text gives the same rows whole, in blocks, in a scan's parts and line by line."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.core.notes import ReadingNote
from markovia.data.tables.columns import column_values, interpret
from markovia.data.tables.layout import Layout
from markovia.io.tables import blocks, reading
from markovia.io.tables.delimited import Dialect
from markovia.io.tables.live import LiveReader
from markovia.io.tables.reading import open_table, request_for

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def rows_of(table):
    columns = (table.texts(at).to_pylist() for at in range(len(table.names)))
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]


def scanned(*arguments, **options):
    chunks = mk.scan(*arguments, **options).in_turn()
    return np.concatenate([data.values for data, _ in chunks]).tolist()


def live(text, columns=None, expect=None, **options):
    """Each row, and the number of lines that had come when it was given."""
    request = request_for("feed", Layout().updated(columns=columns), expect)
    reader, lines = LiveReader(request, **options), text.removesuffix("\n").split("\n")
    given = [(row, at) for at, line in enumerate(lines, 1) for row in reader.read([line])]
    return given + [(row, None) for row in reader.read([], is_last=True)]


@pytest.mark.parametrize("separator", ",;\t|")
def test_what_the_csv_module_writes_is_read_back(separator, saved, monkeypatch):
    rng, pieces = np.random.default_rng(0), ["a", "é", '"', separator, " ", "7"]
    pieces += ["\n", "\r\n", "\r"] * (separator != "\t")
    for _ in range(6):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", int(rng.choice([16, 100, 10**6])))
        words = ["x" + "".join(rng.choice(pieces, rng.integers(5))) for _ in range(20)]
        rows = [[str(at), word, f"{at}.5"] for at, word in enumerate(words)]
        quoting = int(rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
        writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting)
        writer.writerows([["n", "word", "x"], *rows])
        path = saved(text.getvalue())
        assert rows_of(open_table(path)) == rows
        assert [list(row.cells) for row, _ in live(text.getvalue())] == rows
        assert scanned(path, "x", piece_rows=3) == [at + 0.5 for at in range(20)]


MESSY = {
    "title": "Levels\nExported 2024-03-01\n\n{header}{top}{bottom}",
    "comments": "# gauge 7\n{header}{top}# moved\n{bottom}# end\n",
    "units": "{header},m,°C\n{top}{bottom}",
    "blank rows": "{header}\n{top}\n,,\n{bottom}" + ",,\n" * 40,
    "total": "{header}{top}{bottom}Total,66,18\n\nSource: the river authority\n",
    "joined files": "{header}{top}{header}{bottom}",
}


@pytest.mark.parametrize("form", MESSY)
def test_every_reader_finds_the_same_rows(form, saved, monkeypatch):
    rows = [[f"2024-01-{10 + at}", f"{at}.25", "1.5"] for at in range(12)]
    top, bottom = ("".join(",".join(row) + "\n" for row in part) for part in (rows[:5], rows[5:]))
    text = MESSY[form].format(header="day,level,temp\n", top=top, bottom=bottom)
    path, lines = saved(text), [text.split("\n").index(",".join(row)) + 1 for row in rows]
    for size in (16, 200, 10**6):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        table = open_table(path, Layout(columns=("level",)))
        assert (rows_of(table), list(map(table.line_of, range(12)))) == (rows, lines)
    for size in (1, 4):
        assert scanned(path, "level", piece_rows=size) == [at + 0.25 for at in range(12)]
    # Each row is given as soon as its line has come.
    given = [(list(row.cells), row.line, at) for row, at in live(text, "level")]
    assert given == list(zip(rows, lines, lines, strict=True))


@pytest.mark.parametrize(
    ("text", "options", "given"),
    [
        ("3\n1\n", {}, [(("3",), 1), (("1",), 2)]),
        ("x\n3\n", {}, [(("3",), 2)]),
        ("dry\ndamp\n", {"expect": ["dry", "damp"]}, [(("dry",), 1), (("damp",), 2)]),
        ("sky\ndry\n", {"expect": {"sky": ["dry"]}}, [(("dry",), 2)]),
        ("sky\nhail\n", {"expect": ["dry"], "columns": "sky"}, [(("hail",), 2)]),
        (" 1.5  2\n3 4\n", {"spaced": True}, [(("1.5", "2"), 1), (("3", "4"), 2)]),
        ("x,y\n1,2\n,\n3,4\n,\n", {}, [(("1", "2"), 2), (("", ""), 4), (("3", "4"), 4)]),
        ("id,x\na,2\nTotal,2\nb,3\n", {}, [(("a", "2"), 2), (("Total", "2"), 4), (("b", "3"), 4)]),
    ],
)
def test_a_live_row_waits_only_while_it_may_not_be_data(text, options, given):
    assert [(row.cells, at) for row, at in live(text, **options)] == given


def test_bad_live_rows_are_reported_one_at_a_time():
    reader = LiveReader(request_for("feed", None))
    rows = reader.read(["x,y", "1,2", "1,2,3", "5,?", '"6,7', *["8,9"] * 30])
    assert [row.line for row in rows if row.problem] == [3, 5]
    assert len(rows) == 34
    with pytest.raises(ValueError, match=r"feed, line 4, column 'y': '\?' is not a number"):
        column_values(reader.table(rows[2:3]), [1], "numbers")


@pytest.mark.parametrize("above", [0, 400])
def test_quotation_marks_between_tabs_are_words(above, saved):
    words = ["so"] * above + ['"', "yes", '"', '"no', "and", 'no"', '5"', '"']
    lines = [f"{at}\t{word}\t{word}" for at, word in enumerate(words)]
    path = saved("\n".join(["n\tform\tlemma", *lines]), "a.tsv")
    assert mk.read(path, "form").values.tolist() == words
    assert scanned(path, "lemma", piece_rows=50) == words


@pytest.mark.parametrize("cell", ["one\ntwo, or\nthree", "a" * 140_000], ids=["lines", "long"])
def test_large_cells(cell, saved):
    path = saved(pd.DataFrame({"note": [cell] * 30, "x": range(30)}).to_csv(index=False))
    assert rows_of(open_table(path)) == [[cell, str(at)] for at in range(30)]
    assert scanned(path, "x", piece_rows=7) == list(range(30))


@pytest.mark.parametrize("index", [[0, 2, 7], [5, 1, 5], ["a", "b", "c"]])
def test_the_index_of_a_frame_is_left_out(index, saved):
    text = pd.DataFrame({"x": [1.5, 2.5, 0.5]}, index).to_csv()
    for content in (text, pd.read_csv(io.StringIO(text)).to_csv()):
        assert mk.read(saved(content)).values.tolist() == [1.5, 2.5, 0.5]


@pytest.mark.parametrize("units", ["s,°C", "[s],[degC]", "(min),(K)", ",m/s", "-,%", "-,-"])
def test_a_row_of_units_is_left_out(units, saved):
    with pytest.warns(ReadingNote, match="as the units of the columns"):
        assert mk.read(saved(f"t,x\n{units}\n1,2.5\n2,3\n"), "x").values.tolist() == [2.5, 3]


@pytest.mark.parametrize("first", [True, False])
def test_the_remedy_for_a_word_among_numbers_works(first, saved):
    cells = ["Bad Input", "1.5", "NA", "2.5"][:: 1 if first else -1]
    path = saved("\n".join(["x", *cells]))
    with pytest.raises(ValueError, match="pass missing='Bad Input,NA'"):
        mk.read(path, "x")
    assert np.nansum(mk.read(path, "x", missing="Bad Input,NA").values) == 4


@pytest.mark.parametrize(
    ("columns", "values"),
    [("Temp", [2]), ("temp,Rain", [[2, 4]]), ("Wind, mean", [3]), ("Wind, mean,Temp", [[3, 2]])],
)
def test_names_with_units_and_commas(columns, values, saved):
    path = saved('Log\nTimestamp,Temp (°C),"Wind, mean",Rain [mm]\n1,2,3,4\n')
    assert mk.read(path, columns).values.tolist() == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(1.5)", "2", "3.5-"], [-1.5, 2, -3.5]),
        (["(1)", "(2)", "(1)"], ["(1)", "(2)", "(1)"]),
        (["1"] * 40 + ["007"], ["1"] * 40 + ["007"]),
        (["1"] * 40 + ["2.5"], [1] * 40 + [2.5]),
        (["1"] * 40 + [str(2**64 + 1)], [1] * 40 + [2**64 + 1]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["+5", " 1e3", "5.", "-inf"], [5, 1000, 5, -np.inf]),
    ],
)
def test_numbers_follow_one_rule_in_every_block(cells, values, saved, monkeypatch):
    path = saved("\n".join(["x,y", *(f"{cell},1" for cell in cells)]))
    for size in (16, 10**6):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        assert mk.read(path, "x").values.tolist() == values
        assert mk.read(path, "x,y").values[:, 0].tolist() == values


def test_iso_times_are_typed(saved, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    times = ["1960-01-01", "2024-01-01 10:00", "2024-01-01T10:00:00.25", "9999-12-31"]
    table = open_table(saved("t,zoned\n" + "".join(f"{t},2024-01-01T10:00Z\n" for t in times)))
    np.testing.assert_array_equal(table.typed(0), np.array(times, "M8[us]"))
    assert table.typed(1) is None


def test_a_late_row_may_be_longer_or_fill_an_unnamed_column(saved):
    assert mk.read(saved("1,2\n" * 400 + "1,2,3\n"), wide=True).lengths[-2:].tolist() == [2, 3]
    assert rows_of(open_table(saved("x,\n" + "1,\n" * 400 + "2,3\n")))[-1] == ["2", "3"]


def test_an_encoding_that_shows_late(saved, monkeypatch):
    monkeypatch.setattr(reading, "_LARGE", 1 << 12)
    words = ["Paris"] * 50_000 + ["Genève", "Besançon", "Orléans"]
    path = saved("\n".join(["town", *words]).encode("cp1252"))
    assert mk.read(path, "town").values.tolist() == words
    assert scanned(path, "town", piece_rows=20_000) == words


def test_a_thousand_columns(saved):
    frame = pd.DataFrame(np.random.default_rng(0).integers(99, size=(50, 1000)) / 4).add_prefix("c")
    np.testing.assert_array_equal(mk.read(saved(frame.to_csv(index=False))).values, frame)


def test_a_scan_passes_over_hidden_folders_below_the_one_named(saved):
    folder = saved("x\n1\n", "_out/part-0.csv").parent
    for name in ("_temporary/0/part-0.csv", ".trash/old.csv", "_SUCCESS", "_day=2/part-0.csv"):
        saved("x\n2\n", f"_out/{name}")
    for pattern in (folder, f"{folder}/**/*.csv"):
        assert sorted(scanned(pattern, "x")) == [1, 2]


def test_a_part_of_a_scan_may_have_only_weights_of_zero(saved):
    path = saved("id,w,x\n" + "".join(f"{at // 4},{at // 16},{at % 3}\n" for at in range(32)))
    roles = {"columns": "x", "by": "id", "weights": "w"}
    chunks = mk.scan(path, piece_rows=4, **roles).in_turn()
    assert sum(data.weights @ data.lengths for data, _ in chunks) == 16


def test_a_read_does_not_import_pandas(saved):
    path = saved("t,id,x,y\n2024-01-01,a,1,2.5\n2024-01-02,a,,3\n")
    script = f"import markovia, sys; markovia.read({str(path)!r}, 'x,y', 'id', 't'); "
    subprocess.run(
        [sys.executable, "-c", script + "assert 'pandas' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("width", [1, 2])
def test_empty_rows_are_missing_steps_in_every_block(width, saved, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    frame = pd.DataFrame({name: [1.5, np.nan, 2.5] * 20 for name in "xy"[:width]})
    text = frame.to_csv(index=False).replace("2.5\n1.5", "2.5\n\n1.5", 5)
    np.testing.assert_array_equal(mk.read(saved(text)).values, frame.squeeze())


@pytest.mark.parametrize(
    "top", ["# a remark, one of very many above the table\n" * 900, ""], ids=["comments", "lines"]
)
def test_the_format_is_found_beyond_many_lines(top, saved):
    path = saved(top + 'note;x\n"' + "a, b\n" * 2000 + '";1,5\nc;2,5\n')
    assert mk.read(path, "x").values.tolist() == [1.5, 2.5]


def test_a_command_does_not_import_pandas(saved):
    path = saved("t,x\n" + "".join(f"2024-01-{10 + at},{at % 3}.5\n" for at in range(20)))
    mk.save(mk.HMM([1], [[1]], mk.Gaussian([0], [1])), path.with_name("model.json"))
    arguments = ["decode", "model.json", path.name, "--columns", "x", "-o", "out.csv"]
    script = "import markovia.cli, sys; sys.exit(markovia.cli.main() or 'pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, cwd=path.parent)


@pytest.mark.parametrize("separator", ",;\t ¦")
def test_arrow_and_the_rules_for_rows_agree(separator, saved, monkeypatch):
    """A text is read alike whether its blocks go to Arrow as they stand, or row by row."""

    def outcome(path, columns):
        try:
            table = open_table(path, Layout(columns=columns), separator=separator, header=True)
            values = [column_values(table, [at], "symbols") for at in range(len(table.names))]
        except ValueError as error:
            return str(error)
        return rows_of(table), str(values), list(map(table.line_of, range(table.n_rows)))

    rng = np.random.default_rng(0)
    cells = ["", " ", '""', "NA", "x", "007", "é", "# a", '5"', '"a""b"', '"a\nb"', ' "a" ', "1.5"]
    for _ in range(60):
        header, end = ["x", "y", "z"][: rng.integers(1, 4)], rng.choice(["\n", "\r\n", "\r\r\n"])
        rows = [header] + [list(map(str, rng.integers(9, size=len(header)))) for _ in range(12)]
        for at in rng.integers(1, 13, size=3):
            odd = [header, [], [""] * len(header), ["1"], rng.choice(cells, len(header))]
            rows[at] = odd[min(rng.integers(8), 4)]
        path = saved("".join(separator.join(row) + end for row in rows))
        columns = tuple(header[rng.integers(4) :])
        monkeypatch.setattr(blocks, "BLOCK_BYTES", int(rng.choice([16, 10**6])))
        with monkeypatch.context() as row_by_row:
            row_by_row.setattr(Dialect, "is_plain", lambda *_: False)
            expected = outcome(path, columns)
        assert outcome(path, columns) == expected, path.read_bytes()


def test_a_mistyped_name_is_noted_among_many(saved):
    table = open_table(saved("\n".join(["town", "Oslo", "Oslo", "OSLO", *map(hex, range(99))])))
    with pytest.warns(ReadingNote, match="line 4, column 'town': 'OSLO' is spelled 'Oslo'"):
        interpret(table, [0], "symbols", are_names=True)


def test_a_block_in_which_a_column_is_all_missing(saved, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    x = np.where(np.arange(20_000) // 5000 % 2, np.nan, 7)
    path = saved("t,x\n" + "".join(f"a,{value:g}\n" for value in x))
    np.testing.assert_array_equal(mk.read(path, "x").values, x)
