"""A column of identifiers is refused, and a large vocabulary is not."""

import numpy as np
import pytest

import markovia as mk
from markovia.data import Sequences

IDS = np.array([f"order-{at}" for at in range(30_000)], object)


@pytest.mark.parametrize("fit", [lambda data: mk.fit(data, 2), mk.fit_chain])
@pytest.mark.parametrize("ids", [IDS, np.append(IDS, [None] * len(IDS))], ids=["full", "gaps"])
def test_identifiers_are_refused(fit, ids):
    with pytest.raises(ValueError, match=r"30,000 of .* like identifiers; the limit is 20,000"):
        fit(ids)


def test_a_vocabulary_of_100_000_words():
    words = np.append(np.arange(100_000), np.random.default_rng(0).integers(0, 100_000, 50_000))
    assert len(mk.Categorical.provisional(Sequences(words), 2).symbols) == 100_000
    assert len(mk.fit_chain(np.append(words, 0)).model.states) == 100_000


def test_listed_symbols_have_no_limit():
    assert len(mk.Categorical.provisional(Sequences(IDS), 2, IDS).symbols) == len(IDS)


@pytest.mark.parametrize("fit", [lambda data: mk.fit(data, 2), mk.fit_chain])
def test_identifiers_in_a_scan(fit, tmp_path, monkeypatch):
    monkeypatch.setattr("markovia.out_of_core.source.COVERING_STEPS", 1000)
    (path := tmp_path / "a.csv").write_text("\n".join(["id", *IDS]))
    with pytest.raises(ValueError, match="like identifiers"):
        fit(mk.scan(path, "id", piece_rows=8000))


def test_a_scan_of_a_large_vocabulary(tmp_path):
    (path := tmp_path / "a.csv").write_text("\n".join(["word", *IDS[:5000], *IDS[:5000]]))
    assert set(mk.fit_chain(mk.scan(path, "word")).model.states) == set(IDS[:5000])
