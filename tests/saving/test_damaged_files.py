"""A model file with any one field damaged is refused in a line, or gives a model that works."""

import json
from contextlib import suppress

import numpy as np
import pytest

import markovia as mk
from markovia.examples.textbook import seaweed
from markovia.saving.models import model_text
from markovia.streaming.watched import Watched

SPARSE = {"type": "sparse", "shape": [10**8] * 2, "rows": [0], "columns": [0], "values": [1.0]}
EMPTY = {"type": "array", "dtype": "float64", "shape": [10**9, 0], "values": []}
WRONG = [None, "text", 7, 0.5, [], [0.5], [[0.5]], ["a", 1], {}, {"type": "Poisson", "rates": [1]}]


def damaged(fields):
    """Each copy with one wrong value. The stream's model has tests of its own."""
    for key in range(min(len(fields), 4)) if isinstance(fields, list) else fields.keys():
        is_nested = isinstance(fields[key], list | dict) and key not in ("model", "values", "shape")
        for value in (*WRONG, *(damaged(fields[key]) if is_nested else ())):
            copy = fields.copy()
            copy[key] = value
            yield copy


def stream():
    stream = mk.Stream(seaweed, lag=2, decode=True)
    for weed in ("dry", "damp", "soggy"):
        stream.update(weed)
    return stream


def go_on(stream):
    return stream.pending(), stream.update("dry"), stream.forecast(), stream.log_likelihood + 1


CASES = {
    "tagger": (lambda: mk.Tagger.train([[("go", "V"), ("on", "P")]]), lambda m: m.tag(["a", "go"])),
    "segmenter": (lambda: mk.Segmenter.train([["在", "北京"]]), lambda m: m.segment("在北京")),
    "stream": (lambda: stream().state(), lambda state: go_on(mk.Stream.resume(state))),
    "watch": (
        lambda: Watched.of({"a": stream()}),
        lambda watched: [*map(go_on, watched.resumed("error").values())],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_wrong_types(case, tmp_path):
    build, use = CASES[case]
    for fields in damaged(json.loads(model_text(model := build()))):
        (path := tmp_path / "m.json").write_text(json.dumps(fields))
        with suppress(ValueError):
            use(loaded := mk.load(path))
            assert type(loaded) is type(model)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "LogDensities", "n_states": 10**9},
        {"type": "MarkovChain", "transitions": SPARSE},
        {"type": "ContinuousChain", "rates": SPARSE},
        {"type": "DampedMatrix", "links": SPARSE, "damping": 0.85},
        {"type": "Poisson", "rates": EMPTY},
    ],
    ids=lambda fields: fields["type"],
)
def test_a_small_file_cannot_declare_a_huge_model(fields, tmp_path):
    (path := tmp_path / "m.json").write_text(json.dumps({"format": 1} | fields))
    with pytest.raises(ValueError, match=r"m\.json.*1,?000,?00"):
        mk.load(path)


def test_a_sparse_matrix_is_not_a_list_of_names(tmp_path):
    fields = json.loads(model_text(seaweed)) | {"states": SPARSE | {"shape": [10**6] * 2}}
    (path := tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match='"states" must be a list'):
        mk.load(path)


def test_a_table_of_the_wrong_type_is_named(tmp_path):
    fields = json.loads(model_text(CASES["tagger"][0]())) | {"context": np.eye(2).tolist()}
    (path := tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=r'^[^\n]*"context" must be of type HashedWeights[^\n]*$'):
        mk.load(path)
