"""Any value returns from JSON as it was, a bad file is explained, and writes are atomic."""

import datetime
import json
import os
import sys

import numpy as np
import pytest
from scipy import sparse

import markovia as mk
from markovia.core.labels import Labels
from markovia.io.atomic import check_writable, remove_drafts, replacing, write_text
from markovia.saving.models import load_with_reading


class Box(mk.Emissions):
    """A family in name only, which can hold anything."""

    def __init__(self, content, type=None):
        super().__init__(content=content, type=type)


def round_trip(model, path):
    mk.save(model, path)
    json.loads(path.read_text("utf-8"), parse_constant=lambda name: pytest.fail(name))
    return mk.load(path)


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).integers(0, 2**62, (4, 3, 2)).view(np.float64),
        np.array([-0.0, 5e-324, 1.0, 1e22, 1.7976931348623157e308]),
        np.array([[np.inf, -np.inf], [np.nan, 0.1]]),
        np.array([0.1, 3], np.float32),
        np.array([[2**64 - 1]], np.uint64),
        np.array([1, 2]),
        np.array([True, False]),
        np.array(["晴", "NaN", "], ["]),
        np.zeros((0, 3)),
        np.array(2.5),
    ],
)
def test_arrays_return_to_the_bit(array, tmp_path):
    back = round_trip(Box(array), tmp_path / "m.json").content
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    "content",
    [
        [0.5, 1.5],
        [[0.5], [1.5, 2.5]],
        [1, 2.5, "x", None, True, float("-inf")],
        {"type": "HMM", "x": 1},
        {("a", 1): 0.5, 3: 1.5},
        {(0.5, 1.5): 1},
        {"a": {"b": []}, "\ud800": {}},
        [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4)],
    ],
)
def test_plain_data_returns_as_it_was(content, tmp_path):
    assert repr(round_trip(Box(content), tmp_path / "m.json").content) == repr(content)


@pytest.mark.parametrize("labels", [[("a", 1), ("b", 2)], [(0.5, 1.5), (1, 2)], [(0.5,), (1.5,)]])
def test_tuple_labels(labels, tmp_path):
    back = round_trip(Box(Labels(labels)), tmp_path / "m.json").content
    assert Labels.of(back, 2, "state") == tuple(labels)


def test_nested_values_and_sparse_matrices(tmp_path):
    matrix = sparse.random_array((30, 20), density=0.1, rng=0).tocsr()
    model = Box({"a": Box(matrix, type="t"), "b": [np.ones(2), np.ones(2)]})
    back = round_trip(model, tmp_path / "m.json")
    assert back == model
    assert isinstance(back.content["b"], list)


def test_reading_and_gzip(tmp_path):
    mk.save(Box(1), tmp_path / "m.json.gz", reading={"by": ["id"]})
    assert (tmp_path / "m.json.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert load_with_reading(tmp_path / "m.json.gz") == (Box(1), {"by": ["id"]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "type": "Box"}', "format 2.*upgrade"),
        ('{"type": "Box", "content": 1}', '"format": 1'),
        ('{"format": 1, "content": 1}', '"type" must name a model'),
        ('{"format": 1, "type": "Boxx"}', "did you mean 'Box'"),
        ('{"format": 1, "type": "Box", "contents": 1}', "did you mean 'content'"),
        ('{"format": 1, "type": "Box", "content": {"type": "Box"}}', 'in "content": Box needs'),
        ('{"format": 1, "type": "Box", "content": 1, "content": 2}', "given twice"),
        ('{"format": 1,\n "type": "Box",}', "line 2"),
        ('{"format": 1, "type": "Box", "reading": {"wide": "no"}}', "true or false"),
        ('{"format": 1, "type": "Box", "reading": {"separator": 5}}', "takes text"),
        ("a,b\n1,2\n", "not a saved model"),
        ('{"format": 1, "type": "Box", "content": ' + "[" * 60 + "]" * 60 + "}", "nested"),
        ('{"format": 1, "type": "Box", "content": ' + "[" * 10**5, "nested"),
        (
            '{"format": 1, "type": "sparse", "shape": [1000000000000, 1], "rows": [],'
            ' "columns": [], "values": []}',
            "above the limit",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_file_is_explained(text, message, tmp_path):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(ValueError, match=f"m.json.*{message}"):
        mk.load(tmp_path / "m.json")


def test_a_file_cannot_cause_an_import(tmp_path):
    (tmp_path / "n.json").write_text('{"format": 1, "type": "wave.Error"}')
    with pytest.raises(ValueError, match="unknown type"):
        mk.load(tmp_path / "n.json")
    assert "wave" not in sys.modules


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "m.json"
    path.write_text("old")
    with pytest.raises(ValueError, match="no saved form"):
        mk.save(Box(object()), path)
    with pytest.raises(KeyboardInterrupt), write_text(path) as stream:
        stream.write("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="POSIX links and modes")
def test_links_and_permissions_are_kept(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    mk.save(Box(1), link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert mk.load(real) == Box(1)
    with pytest.raises(ValueError, match="also an input"):
        check_writable(link, real)


def test_only_a_files_own_drafts_are_removed(tmp_path):
    first, second = (tmp_path / f"{'long name' * 5}[{at}]" for at in (1, 2))
    with replacing(first) as kept, pytest.raises(FileNotFoundError), replacing(second):
        remove_drafts(second)
        assert list(tmp_path.iterdir()) == [kept]
    assert list(tmp_path.iterdir()) == [first]
