"""No row of data is taken for a title, a header or a remark, and what is left out is named."""

import warnings

import numpy as np
import pytest

import markovia as mk
from markovia.core.notes import ReadingNote
from markovia.io.tables.reading import open_table


def rows_and_notes(text, tmp_path, **form):
    (path := tmp_path / "data.csv").write_text(text, "utf-8")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = open_table(path, **form)
    return table.texts(0).to_pylist(), " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("text", "first_column"),
    [
        ("ann,3\nbob,4\ncy,9\n", ["ann", "bob", "cy"]),
        ("ann,3.5,rain\nbob,4,sun\ncy,9,sun\n", ["ann", "bob", "cy"]),
        ("3x,1.5\n1,2.5\n4,0.5\n", ["3x", "1", "4"]),
        ("name,x\nann,1\n\nbob,2\ncy,3\n", ["ann", "bob", "cy"]),
        ("name,sky\nann,rain\n\nbob,sun\ncy,hail\n", ["ann", "bob", "cy"]),
        ("word\nthe\ncat\n\nsat\non\nmat\n", ["the", "cat", "sat", "on", "mat"]),
        ("sky\n\nsnow\n\nsun\n\nsun\n", ["snow", "sun", "sun"]),
        ("bed,x,y\n# 1,2.5,\n# 2,3.5,1\n", ["# 1", "# 2"]),
        ("day,x\n3 Jan 2024,1\n4 Jan 2024,2\n5 Jan 2024,\n", [f"{d} Jan 2024" for d in "345"]),
        ("1,2,3,4,5\n5,4,3,2,1\n", ["1", "5"]),
        ("0,1\n0.5,0.25\n1.5,0.75\n", ["0.5", "1.5"]),
        ("name,2001,2002,2003\nann,3,1,4\nbob,1,5,9\n", ["ann", "bob"]),
        ("Gauge,7\nHeight,3.5\nday,x\n1,2.5\n2,3.5\n", ["Gauge", "Height", "day", "1", "2"]),
    ],
)
def test_every_row_of_data_is_kept(text, first_column, tmp_path):
    assert rows_and_notes(text, tmp_path)[0] == first_column


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("River levels\nday,x\n1,2\n2,3\n", "1 row(s) above the table, from 'River levels'"),
        ("snow\nsun\nsun\n", "'snow' was read as the header; if it is data, pass header=False"),
        ("x\n1\n# moved\n2\n", "line 3: left out 1 comment(s), from '# moved'"),
        ("day,x\n1,2\n2,3\nTotal,5\n", "line 4: 'Total, 5' is not data"),
    ],
)
def test_what_is_left_out_is_named(text, named, tmp_path):
    rows, notes = rows_and_notes(text, tmp_path)
    assert len(rows) == 2
    assert named in notes


def test_a_plain_table_needs_no_note(tmp_path):
    assert rows_and_notes("day,sky\n2024-01-01,sun\n2024-01-02,rain\n", tmp_path)[1] == ""


def test_named_columns_find_their_header_below_settings(tmp_path):
    (path := tmp_path / "data.csv").write_text("Gauge,7\nHeight,3.5\nday,x\n1,2.5\n2,3.5\n")
    with pytest.warns(ReadingNote, match="left out 2 row"):
        assert mk.read(path, "x").values.tolist() == [2.5, 3.5]


@pytest.mark.parametrize("name", ["seen.csv", "seen.txt"])
def test_a_symbol_of_the_model_is_never_a_heading(name, tmp_path):
    (path := tmp_path / name).write_text("dry\ndamp\ndamp\n")
    assert mk.read(path, expect=["dry", "damp"]).values.tolist() == ["dry", "damp", "damp"]


def test_random_tables_lose_no_row_in_silence(tmp_path):
    rng = np.random.default_rng(0)
    kinds = [
        lambda: str(rng.integers(9)),
        lambda: f"{rng.normal():.2f}",
        lambda: str(rng.choice(["sun", "rain", "snow"])),
        lambda: "".join(rng.choice(list("bcdfghk"), 6)),
        lambda: f"2024-01-{rng.integers(10, 29)}",
    ]
    for _ in range(400):
        makers = rng.choice(kinds, rng.integers(2, 5))
        count, has_header = rng.integers(3, 9), rng.random() < 0.5
        lines = [",".join(f"col_{'wxyz'[at]}" for at in range(len(makers)))] * has_header
        for _ in range(count):
            cells = [
                make() if not at or rng.random() < 0.8 else "" for at, make in enumerate(makers)
            ]
            lines += [",".join(cells)] + [""] * (rng.random() < 0.15)
        rows, notes = rows_and_notes(text := "\n".join(lines), tmp_path)
        is_told = not has_header and len(rows) == count - 1 and "read as the header" in notes
        assert len(rows) == count or is_told, text


def test_a_column_may_be_called_inf(tmp_path):
    (path := tmp_path / "rates.csv").write_text("rate,inf\n1.03,0.5\n0.99,0.7\n1.34,2.9\n")
    data = mk.read(path)
    assert data.columns == ("rate", "inf") and data.values[0].tolist() == [1.03, 0.5]
