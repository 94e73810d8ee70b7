"""The forms in which a chain can be given, and what is said of a wrong one."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_matrix, csr_array, issparse

import markovia as mk
from markovia import MarkovChain
from tests.chain.exact import STORAGES, assert_exact

ROWS = [[0.25, 0.75], [1.0, 0.0]]
EDGES = [("a", "a", 1), ("a", "b", 3), ("b", "a", 2)]
SOURCES, TARGETS, WEIGHTS = map(list, zip(*EDGES, strict=True))


@pytest.mark.parametrize(
    "matrix",
    [
        {"a": {"a": 0.25, "b": 0.75}, "b": {"a": 1}},
        pd.DataFrame(ROWS, ["a", "b"], ["a", "b"])[["b", "a"]],
        pd.DataFrame(ROWS, columns=["a", "b"]),
        pl.DataFrame(ROWS, ["a", "b"], orient="row"),
        pl.DataFrame({"from": ["a", "b"], "b": [0.75, 0], "a": [0.25, 1]}),
    ],
)
def test_labelled_matrices_are_matched_by_name(matrix):
    assert MarkovChain(matrix) == MarkovChain(ROWS, "ab")


@pytest.mark.parametrize("storage", [*STORAGES, coo_matrix])
def test_columns_and_counts(storage):
    assert_exact(MarkovChain.from_columns(storage(np.transpose(ROWS))).transitions, ROWS)
    chain = MarkovChain.from_counts(storage([[1, 3], [0, 0]]))
    assert_exact(chain.transitions, [[0.25, 0.75], [0, 1]])
    assert issparse(chain.transitions) == (storage is not np.array)


def test_a_cross_tabulation_may_lack_rows_and_columns():
    wear = pd.Series([0, 1, 1, 2, 3])
    chain = MarkovChain.from_counts(pd.crosstab(wear[:-1].values, wear[1:].values), range(4))
    assert_exact(chain.transitions, [[0, 1, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1], [0, 0, 0, 1]])
    assert MarkovChain.from_counts(pd.DataFrame(ROWS, columns=[1, 2])).states == (1, 2)


@pytest.mark.parametrize(
    "edges",
    [
        EDGES,
        [("a", "a"), ("b", "a"), *[("a", "b")] * 3],
        [("a", "a", {}), ("a", "b", {"weight": 3}), ("b", "a", {})],
        {(source, target): weight for source, target, weight in EDGES},
        {"target": TARGETS, "source": SOURCES, "weight": WEIGHTS},
        pd.DataFrame(EDGES),
        pl.DataFrame({"Weight": WEIGHTS, "To": TARGETS, "note": SOURCES, "From": SOURCES}),
    ],
)
def test_edges(edges):
    chain = MarkovChain.from_edges(edges)
    assert chain.states == ("a", "b")
    assert_exact(chain.transitions, ROWS)


def test_a_damped_chain_agrees_with_its_full_matrix():
    start = np.array([0.1, 0.2, 0.3, 0.4])
    web = MarkovChain.from_edges([(0, 1), (0, 2), (1, 2), (2, 3)], start=start, damping=0.75)
    links = np.array([[0, 0.5, 0.5, 0], [0, 0, 1, 0], [0, 0, 0, 1], start])
    full = MarkovChain(0.75 * links + 0.25 * start, start=start)
    for call in (
        MarkovChain.stationary,
        MarkovChain.passage_times,
        MarkovChain.kemeny_constant,
        MarkovChain.entropy_rate,
        MarkovChain.spectral_gap,
        MarkovChain.mixing_time,
        lambda chain: chain.power(3),
        lambda chain: chain.forecast(0, 5),
        lambda chain: chain.reversed().transitions,
        lambda chain: chain.hitting_times(3),
        lambda chain: chain.committor(0, 3),
        lambda chain: chain.expected_visits(0, until=3),
        lambda chain: chain.expected_visits(0, 10**6),
        lambda chain: chain.expected_rewards([1, 2, 3, 4], discount_factor=0.5),
        lambda chain: chain.log_likelihood([3, 0, None, 2]),
    ):
        assert_exact(call(web), call(full), 1e-11)


@pytest.mark.parametrize("storage", STORAGES)
def test_print_rounding_is_rescaled_and_nothing_else(storage):
    chain = MarkovChain(storage([[0.333, 0.333, 0.333], [0.1, 0.2, 0.7], [0, 0, 1]]))
    assert_exact(chain.power(1)[[0]], [[1 / 3] * 3])
    assert chain.transition_probability(1, 2) == 0.7


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0.5, 1], [0.5, 0]], "columns of transitions sum to 1.*from_columns"),
        ([[0.5, 0.5], [0.9, 0]], "row 1 of transitions sums to 0.9"),
        ([[1.5, -0.5], [1, 0]], r"transitions\[0, 1\] is -0.5"),
        ([[np.nan, 1], [1, 0]], "finite"),
        ([[0.5, 0.5]], "square"),
    ],
)
def test_a_wrong_matrix(storage, rows, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain(storage(rows))


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([], {}, "edges must be rows"),
        ([("a", "b"), ("a", "b", 1)], {}, "edges must be rows"),
        ({"a": ["b"], "b": ["a"]}, {}, "edges in a mapping"),
        ([("a", None)], {}, "edge 0 lacks"),
        ([("a", "b", -1)], {}, "weights must be at least 0"),
        ([("a", "b")], {"states": "ac"}, "unknown state 'b' at edge 0"),
        ([("a", "b")], {"damping": 85}, "damping must be"),
    ],
)
def test_wrong_edges(edges, options, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain.from_edges(edges, **options)


@pytest.mark.parametrize("start", ["b", [0, 1], {"b": 1}, pd.Series({"b": 1, "a": 0})])
def test_a_start(start):
    assert MarkovChain(ROWS, "ab", start).start.tolist() == [0, 1]


@pytest.mark.parametrize(
    "chain",
    [
        lambda: MarkovChain(ROWS, ["a", ("b", 1)], "a"),
        lambda: MarkovChain(csr_array(ROWS)),
        lambda: MarkovChain.from_edges(EDGES, damping=0.85),
        lambda: mk.ContinuousChain([[0, 2], [3, 0]]),
        lambda: mk.fit_chain("aabaabb", 2, smoothing=0.5).model,
    ],
)
def test_a_chain_is_a_value(chain, tmp_path):
    mk.save(chain(), tmp_path / "chain.json")
    assert mk.load(tmp_path / "chain.json") == chain() == pickle.loads(pickle.dumps(chain()))
    with pytest.raises(ValueError, match="read-only"):
        chain().start[0] = 0
