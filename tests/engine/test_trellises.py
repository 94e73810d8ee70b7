"""Every algorithm, on every kind of graph and operator, against enumeration and plain logs."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia import engine
from markovia.core.errors import ImpossibleDataError
from markovia.engine.cpu import plan
from tests.oracles import LogDomain, every_path, log, log_sum, path_weight

SHAPES = ["dense", "sticky", "sparse", "periodic", "left-to-right", "never-mixing", "faint"]
FORMS = ["function", "lookup", "varying"]


def matrix_of(shape, states, rng):
    eye, weights = np.eye(states), rng.random((states, states)) + 0.01
    ring = np.roll(eye, 1, axis=1)
    parity = np.add.outer(np.arange(states), np.arange(states)) % 2
    weights *= {
        "dense": 1,
        "sticky": eye + 1e-4,
        "sparse": ring + eye + (rng.random(weights.shape) < 0.05),
        "periodic": ring,
        "left-to-right": eye + 0.01 * np.eye(states, k=1),
        "never-mixing": 1 - parity,
        "faint": eye + 1e-200,
    }[shape]
    return weights / weights.sum(axis=1, keepdims=True)


class Case:
    def __init__(self, shape, form, states, lengths, seed):
        rng = np.random.default_rng(seed)
        self.offsets = np.cumsum([0, *lengths])
        rows, matrix = sum(lengths), matrix_of(shape, states, rng)
        self.start = log(np.eye(states)[0] if seed % 2 else rng.dirichlet(np.ones(states)))
        # Evidence from barely informative to far beyond what a float can hold.
        table = -rng.exponential([0.02, 1, 400][seed % 3], (12, states))
        codes = np.repeat(rng.integers(-1, 12, rows), rng.integers(1, 6, rows))[:rows]
        self.evidence = np.vstack((table, np.zeros(states)))[codes]
        self.moves = np.broadcast_to(log(matrix), (rows, states, states))
        self.graph = graph = engine.TransitionGraph(states, *np.nonzero(matrix))
        weights = log(matrix[graph.sources, graph.targets])
        if form == "varying":
            self.moves = self.moves + rng.normal(3, 1, self.moves.shape)
            weights = self.moves[:, graph.sources, graph.targets].__getitem__
        evidence = (
            (engine.EmissionTable(table), codes) if form == "lookup" else self.evidence.__getitem__
        )
        self.trellis = engine.Trellis(
            self.offsets, self.start, engine.TransitionWeights(graph, weights), evidence
        )
        self.codes, self.form = codes, form

    def sequences(self):
        for first, stop in pairwise(self.offsets):
            yield (
                slice(first, stop),
                (self.start, self.moves[first:stop], self.evidence[first:stop]),
            )

    def by_code(self, rows, counts):
        table = np.zeros((13, counts.shape[1]))
        np.add.at(table, self.codes[rows] + 1, counts)
        return table


def check_against_logs(case):
    trellis, graph = case.trellis, case.graph
    truths = [LogDomain(*parts) for _, parts in case.sequences()]
    rows = np.arange(case.offsets[-1])

    def joined(name):
        return np.concatenate([getattr(truth, name) for truth in truths])

    totals = [truth.total for truth in truths]
    assert_allclose(engine.log_likelihoods(trellis), totals, rtol=1e-11, atol=1e-11)
    close = {"rtol": 1e-8, "atol": 1e-200}
    assert_allclose(engine.posterior(trellis), joined("posterior"), **close)
    assert_allclose(engine.posterior(trellis, look_ahead=False), joined("filter"), **close)
    for name, backward, added in ("alpha", False, case.evidence), ("beta", True, 0):
        relative, constants = engine.log_messages(trellis, backward)
        assert_allclose(relative + constants[:, None] + added, joined(name), rtol=1e-10, atol=1e-9)

    path, weights = engine.viterbi(trellis)
    assert_allclose(weights, [truth.best for truth in truths], rtol=1e-11, atol=1e-11)
    walked = [path_weight(path[span], *parts) for span, parts in case.sequences()]
    assert_allclose(walked, weights, rtol=1e-11, atol=1e-11)

    times = np.arange(1.0, len(truths) + 1)
    found = engine.expected_counts(
        trellis, times, case.by_code, lambda _, counts: counts.sum(axis=0)
    )
    assert_allclose(found.log_likelihoods, totals, rtol=1e-11, atol=1e-11)
    assert_allclose(found.start, times @ [truth.posterior[0] for truth in truths], **close)
    pairs = sum(n * truth.pairs.sum(axis=0) for n, truth in zip(times, truths, strict=True))
    assert_allclose(found.moves, pairs[graph.sources, graph.targets], rtol=1e-8, atol=1e-100)
    weighted = joined("posterior") * np.repeat(times, np.diff(case.offsets))[:, None]
    assert_allclose(found.states, case.by_code(rows, weighted), **close)


@pytest.fixture
def small_pieces(monkeypatch):
    """Seams every few dozen rows, so that short sequences meet all that long ones do."""
    monkeypatch.setattr(plan.Plan, "_piece_sizes", lambda *_: (40, 37))
    monkeypatch.setattr(plan, "OVERHEAD", 100)
    plan._remembered.cache_clear()
    yield
    plan._remembered.cache_clear()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_short_sequences_match_enumeration(shape, form):
    for seed in range(6):
        lengths = [[5], [1], [1, 4, 2, 5, 3, 1, 5, 5, 2, 4]][seed // 2]
        case = Case(shape, form, 2 + seed % 3, lengths, seed)
        check_against_logs(case)
        totals, posterior = engine.log_likelihoods(case.trellis), engine.posterior(case.trellis)
        ranked = engine.k_best_paths(case.trellis, 7)
        for index, (span, parts) in enumerate(case.sequences()):
            paths, weights = every_path(*parts)
            assert totals[index] == pytest.approx(log_sum(weights), rel=1e-12, abs=1e-12)
            visits = paths[:, :, None] == np.arange(len(case.start))
            expected = np.tensordot(np.exp(weights - log_sum(weights)), visits, 1)
            assert_allclose(posterior[span], expected, atol=1e-11)
            best = np.sort(weights[weights > -np.inf])[::-1][:7]
            assert_allclose(ranked[index][1], best, rtol=1e-11, atol=1e-11)
            walked = [path_weight(path, *parts) for path in ranked[index][0]]
            assert_allclose(walked, best, rtol=1e-11, atol=1e-11)
            assert len(np.unique(ranked[index][0], axis=0)) == len(best)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("small_pieces")
def test_seams_are_exact(shape, form):
    for seed in range(6):
        lengths = [[1500], [300, 1, 90, 41, 42], [120] * 9 + [3, 200]][seed // 2]
        check_against_logs(Case(shape, form, [2, 3, 5, 9, 13, 4][seed], lengths, seed))


@pytest.mark.parametrize(
    ("shape", "states", "lengths", "seed"),
    [
        ("dense", 3, [50_000], 1),
        ("dense", 70, [2_500], 4),
        ("sticky", 8, [30_000], 0),
        ("sparse", 40, [9_000, 10, 700], 2),
        ("periodic", 12, [25_000], 4),
        ("left-to-right", 12, [25_000], 1),
        ("never-mixing", 12, [25_000], 0),
    ],
)
def test_long_sequences_match_plain_logarithms(shape, states, lengths, seed):
    check_against_logs(Case(shape, "function", states, lengths, seed))


@pytest.mark.usefixtures("small_pieces")
def test_the_thread_count_changes_no_bit():
    case = Case("sparse", "function", 6, [4000, 30, 800], 4)
    results = []
    for threads in (1, 3):
        mk.set_threads(threads)
        counts = engine.expected_counts(case.trellis, None, case.by_code)
        results.append([*counts, engine.posterior(case.trellis), *engine.viterbi(case.trellis)])
    mk.set_threads(None)
    for first, second in zip(*results, strict=True):
        assert_array_equal(first, second)


@pytest.mark.parametrize("shape", ["dense", "left-to-right", "never-mixing"])
@pytest.mark.parametrize("row", [0, 37, 500, 999])
@pytest.mark.usefixtures("small_pieces")
def test_an_impossible_row_is_named(shape, row):
    case = Case(shape, "function", 4, [10, 1000], 0)
    case.evidence[10 + row] = -np.inf
    assert_array_equal(np.isneginf(engine.log_likelihoods(case.trellis)), [False, True])
    for question in engine.posterior, engine.viterbi:
        with pytest.raises(ImpossibleDataError) as caught:
            question(case.trellis)
        assert caught.value.step == 10 + row


@pytest.mark.usefixtures("small_pieces")
def test_ties_go_to_the_first_slot_across_seams():
    """Two alternating paths tie at every step; the one that ends in slot 0 wins."""
    moves = engine.TransitionWeights(engine.TransitionGraph(2, [0, 1], [1, 0]), np.zeros(2))
    evidence = engine.EmissionTable(np.zeros((1, 2))), np.zeros(1000, int)
    path, _ = engine.viterbi(engine.Trellis(np.array([0, 1000]), np.zeros(2), moves, evidence))
    assert_array_equal(path, np.arange(1, 1001) % 2)


@pytest.mark.parametrize("form", ["function", "varying"])
@pytest.mark.parametrize("shape", ["dense", "left-to-right"])
@pytest.mark.usefixtures("small_pieces")
def test_two_halves_with_carried_messages_equal_the_whole(shape, form):
    case = Case(shape, form, 4, [400], 1)
    whole, cut = case.trellis, 150
    left = replace(whole, offsets=np.array([0, cut + 1]))
    weights = whole.moves.log_weights
    moves = engine.TransitionWeights(
        case.graph, (lambda r: weights(r + cut)) if callable(weights) else weights
    )
    right = engine.Trellis(
        np.array([0, 400 - cut]), case.start, moves, lambda r: case.evidence[r + cut]
    )
    carried = engine.boundary_message(left)
    right = replace(right, log_start=carried.message, continues=True)
    left = replace(left, exit=engine.boundary_message(right, backward=True).message)
    assert_allclose(
        carried.log_gain + engine.log_likelihoods(right), engine.log_likelihoods(whole), rtol=1e-12
    )
    halves = np.vstack((engine.posterior(left), engine.posterior(right)[1:]))
    assert_allclose(halves, engine.posterior(whole), atol=1e-11)
    first, second, both = (
        engine.expected_counts(each, None, lambda _, counts: counts.sum(axis=0))
        for each in (left, right, whole)
    )
    for name in "start", "moves", "states":
        assert_allclose(
            getattr(first, name) + getattr(second, name), getattr(both, name), atol=1e-9
        )
