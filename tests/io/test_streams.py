"""Encodings, compression and pipes."""

import gzip
import io
import os
import sys
import zipfile

import pytest

import markovia as mk
from markovia.core.notes import ReadingNote
from markovia.io import streams

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")

WORDS = [
    *((word, "utf-8") for word in ("да", "±", "Tië Mâgü", "°C", "晴", "é", "🙂", "\x1b[1m±")),
    *((word, "cp1252") for word in ("°C", "Temp (°C)", "Tië Mâgü", "±", "µg/m³", "€", "Zürich")),
    ("日期,天气,多云转小雨", "gbk"),
]


@pytest.mark.parametrize("n_before", [0, 3, 200_000])
@pytest.mark.parametrize(("word", "encoding"), WORDS)
def test_text_is_read_as_written(word, encoding, n_before, tmp_path):
    text = "day,x\n" + "1,2.5\n" * n_before + f"2,{word}\n3,4\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert streams.read_text(path)[-99:] == text[-99:]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_form_of_unicode(encoding, tmp_path):
    (path := tmp_path / "a.csv").write_bytes((text := "day,x\n1,да\n2,rain\n").encode(encoding))
    assert streams.read_text(path) == text


def test_only_a_guess_has_a_note(recwarn):
    assert {streams.encoding_of(text.encode(), "a") for text in ("", "a", "да")} == {"utf-8"}
    assert not recwarn
    with pytest.warns(ReadingNote, match="a was read as cp1252"):
        streams.encoding_of("t (°C)\n1\n".encode("cp1252"), "a")


def test_a_character_past_the_head_is_never_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "SMALL_FILE", 100)
    (path := tmp_path / "a.csv").write_text(text := "x\n" * 100 + "°C\n", "utf-8")
    assert streams.read_text(path) == text
    path.write_text(text, "cp1252")
    with pytest.raises(ValueError, match=r"a\.csv is not utf-8 text.*encoding="):
        streams.read_text(path)
    assert streams.read_text(path, "cp1252") == text


def test_a_pipe_that_says_it_is_seekable_is_followed_line_by_line(monkeypatch):
    class WindowsPipe(io.FileIO):
        def seekable(self):
            return True

    def select(*_):
        raise OSError("not a socket")

    reading, writing = os.pipe()
    os.close(writing)
    monkeypatch.setattr("select.select", select)
    with WindowsPipe(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert list(streams.batches("abc", "-")) == [["a"], ["b"], ["c"]]


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(streams, "MIN_EXPANDED", 1_000_000)


@pytest.mark.parametrize("reader", [mk.read, mk.load, lambda path: mk.scan(path).n_steps])
def test_a_gzip_bomb_is_refused(reader, low_limit, tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"{" + b" " * 5_000_000))
    with pytest.raises(ValueError, match=r"a\.csv\.gz expands to over .* 100 times"):
        reader(path)


def test_a_zip_bomb_is_refused(low_limit, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 5_000_000)
    with pytest.raises(ValueError, match=r"a\.xlsx expands to over"):
        mk.read(path)


def test_an_ordinary_gzip_has_no_limit(low_limit, tmp_path):
    text = "x\n" + "".join(f"{at}.5\n" for at in range(200_000))
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    assert streams.read_text(path) == text


def test_repeated_rows_can_be_scanned_but_not_read_whole(low_limit, tmp_path):
    content = b"x\n" + b"0.500000000000000000\n" * 100_000
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(content))
    assert mk.scan(path, "x", piece_rows=10_000).n_steps == 100_000
    with pytest.raises(ValueError, match="expands to over"):
        mk.read(path)
