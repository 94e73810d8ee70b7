"""Every kind of model returns to the bit, and files of format 1 go on opening.

`tests/files/format-1.jsonl` has a saved model on each line. Add lines; never rewrite one.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import markovia as mk
from markovia.examples import textbook
from markovia.saving.models import model_text
from tests.emissions.test_conformance import CASES
from tests.transitions.operators import KINDS, build

LINES = (Path(__file__).parents[1] / "files/format-1.jsonl").read_text("utf-8").splitlines()
MATRIX = [[1 / 3, 2 / 3], [0.1, 0.9]]

MODELS = {name: mk.HMM([1 / 7, 6 / 7], MATRIX, family) for name, (family, _) in CASES.items()}
MODELS |= {f"{kind.__name__} transitions": build(kind, seed=0)[0] for kind in KINDS}
MODELS["log_densities"] = mk.HMM([1, 0], MATRIX, mk.LogDensities(2))
MODELS["chain"] = mk.MarkovChain(MATRIX, ["晴", "雨"])
MODELS["rates"] = mk.ContinuousChain([[-1 / 3, 1 / 3], [2, -2]])
MODELS["order 2"] = mk.fit_chain("abaabbab", order=2).model


def bits(model):
    parameters = model.parameters() if hasattr(model, "parameters") else {}
    return {name: np.asarray(values).tobytes() for name, values in parameters.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_returns_to_the_bit(name, tmp_path):
    mk.save(model := MODELS[name], path := tmp_path / "model.json")
    loaded = mk.load(path)
    assert (loaded, bits(loaded)) == (model, bits(model))
    assert model_text(loaded) == path.read_text("utf-8")


def holds(new, old):
    """Whether a model's JSON says all that an older one did. It may have gained fields."""
    if isinstance(old, dict):
        return all(name == "format" or holds(new[name], item) for name, item in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("number", range(len(LINES)))
def test_a_file_of_format_1_opens(number, tmp_path):
    (path := tmp_path / "old.json").write_text(LINES[number], "utf-8")
    model = mk.load(path)
    assert holds(json.loads(model_text(model)), json.loads(LINES[number]))
    if isinstance(model, mk.Tagger):
        assert model.tag(["dogs", "bark"]) == ["NOUN", "VERB"]
    if isinstance(model, mk.Segmenter):
        assert model.segment("今天下雨") == ["今天", "下雨"]


@pytest.mark.parametrize("name", ["seaweed", "urns"])
def test_the_example_files_are_the_textbook_models(name):
    assert mk.load(f"example:{name}") == getattr(textbook, name)
