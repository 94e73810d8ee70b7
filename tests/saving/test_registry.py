"""A model file can name the listed types and the user's own subclasses, only."""

import subprocess
import sys

import pytest

import markovia as mk
from markovia.core.value import Value
from markovia.saving.registry import MODULE_OF, type_named


class Shifted(mk.Poisson):
    pass


class Alternating(mk.Transitions):
    def __init__(self, n_states):
        super().__init__(n_states=n_states)


class OwnBase(mk.Emissions):
    pass


class Weather(mk.MarkovChain):
    pass


@pytest.mark.parametrize("name", MODULE_OF)
def test_every_entry_resolves(name):
    kind = type_named(name)
    assert issubclass(kind, Value)
    assert (kind.__name__, kind.__module__) == (name, f"markovia.{MODULE_OF[name]}")


def test_every_public_value_is_listed():
    public = {name: getattr(mk, name) for name in mk.__all__}
    values = {name for name, x in public.items() if isinstance(x, type) and issubclass(x, Value)}
    assert values - MODULE_OF.keys() == {"Emissions", "Transitions"}


@pytest.mark.parametrize("value", [Shifted([1, 2]), Alternating(2), Weather([[1]])])
def test_a_users_subclass_returns(value, tmp_path):
    mk.save(value, path := tmp_path / "m.json")
    assert mk.load(path) == value


@pytest.mark.parametrize(
    "name", ["Value", "Emissions", "Transitions", "Composite", "Decoding", "OwnBase"]
)
def test_bases_and_other_classes_cannot_be_named(name, tmp_path):
    (path := tmp_path / "m.json").write_text(f'{{"format": 1, "type": "{name}"}}')
    with pytest.raises(ValueError, match="unknown type"):
        mk.load(path)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="two classes are called Poisson"):
        mk.save(type("Poisson", (mk.Poisson,), {})([1, 2]), tmp_path / "m.json")


def test_loading_an_hmm_imports_no_other_model():
    script = "import sys, markovia; markovia.load('example:seaweed'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unwanted = ("markovia.nlp", "markovia.cli", "markovia.streaming")
    assert [module for module in modules if module.startswith(unwanted)] == []
