"""Every algorithm, on every kind of graph and operator, against enumeration and plain logs."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia import engine
from markovia.core.errors import ImpossibleDataError
from markovia.engine.cpu import blocks, plan, viterbi
from markovia.engine.support import impossible_rows
from tests.engine.cases import (
    ENDS,
    FORMS,
    SHAPES,
    Case,
    check_against_enumeration,
    check_against_logs,
    check_k_best,
)
from tests.oracles import LogDomain, path_weight


@pytest.fixture
def short_subsequences(monkeypatch):
    """Boundaries every few dozen rows, so that short sequences meet all that long ones do."""
    monkeypatch.setattr(plan.Plan, "_subsequence_sizes", lambda *_: (40, 37))
    monkeypatch.setattr(plan, "OVERHEAD", 100)
    plan._cached_plan.cache_clear()
    yield
    plan._cached_plan.cache_clear()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_short_sequences_match_enumeration(shape, form):
    for seed in range(6):
        lengths = [[5], [1], [1, 4, 2, 5, 3, 1, 5, 5, 2, 4]][seed // 2]
        case = Case(shape, form, 2 + seed % 3, lengths, seed)
        check_against_logs(case)
        check_against_enumeration(case)
        check_k_best(case)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("short_subsequences")
def test_boundaries_are_exact(shape, form):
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


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", ["dense", "sparse", "faint"])
@pytest.mark.usefixtures("short_subsequences")
def test_the_widest_blocks_are_exact(shape, form, monkeypatch):
    monkeypatch.setattr(plan, "WIDE_ROWS", 0)
    for seed, lengths in enumerate(([1500], [120] * 9 + [3, 200], list(range(1, 40)))):
        case = Case(shape, form, [2, 13, 7][seed], lengths, seed)
        check_against_logs(case.with_ends("mild") if seed else case)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("short_subsequences")
def test_column_major_planes_are_exact(form, monkeypatch):
    monkeypatch.setattr(blocks, "_MANY_STATES", 0)
    for seed, lengths in enumerate(([30], [1], [9, 3], [70])):
        check_against_logs(Case("sparse", form, 21, lengths, seed).with_ends("mild"))


@pytest.mark.parametrize("signal", [0.02, 0.2, 2])
@pytest.mark.usefixtures("short_subsequences")
def test_bounds_at_the_boundaries_give_the_best_left_to_right_path(signal, monkeypatch):
    """Brief spells that look like other states make the bounds loose, or no bounds at all."""
    monkeypatch.setattr(viterbi, "_LEAST_FOR_BOUNDS", 0)
    for seed in range(24):
        case = Case("left-to-right", "function", 5, [[900], [500, 1, 300]][seed % 3 // 2], seed)
        states = np.concatenate(
            [np.sort(case.rng.integers(5, size=n)) for n in np.diff(case.offsets)]
        )
        for first in case.rng.integers(len(states), size=seed // 4):
            states[first : first + case.rng.integers(80)] = case.rng.integers(5)
        case.emissions[:] = case.rng.normal(0, 0.3, case.emissions.shape)
        case.emissions[np.arange(len(states)), states] += signal
        if seed % 8 == 7:  # The path is in the last state, and must then go back.
            case.emissions[100, :-1] = case.emissions[400, 1:] = -np.inf
            with pytest.raises(ImpossibleDataError, match="400"):
                engine.viterbi(case.trellis)
            continue
        path, weights = engine.viterbi(case.trellis)
        for (span, parts), weight in zip(case.sequences(), weights, strict=True):
            assert_allclose(
                [weight, path_weight(path[span], *parts)], LogDomain(*parts).best, 1e-11
            )


@pytest.mark.usefixtures("short_subsequences")
def test_the_thread_count_changes_no_bit():
    case = Case("sparse", "function", 6, [4000, 30, 800], 4)
    results = []
    for threads in (1, 3):
        mk.set_threads(threads)
        counts = engine.expected_counts(case.trellis, None, case.by_code)
        apart = engine.expected_counts(case.trellis, None, case.by_code, by_sequence=True)
        results.append(
            [*counts, *apart, engine.posterior(case.trellis), *engine.viterbi(case.trellis)]
        )
    mk.set_threads(None)
    for first, second in zip(*results, strict=True):
        assert_array_equal(first, second)


@pytest.mark.parametrize("shape", ["dense", "left-to-right", "never-mixing"])
@pytest.mark.parametrize("row", [0, 37, 500, 999])
@pytest.mark.usefixtures("short_subsequences")
def test_an_impossible_row_is_named(shape, row):
    case = Case(shape, "function", 4, [10, 1000], 0)
    case.emissions[10 + row] = -np.inf
    assert_array_equal(np.isneginf(engine.log_likelihoods(case.trellis)), [False, True])
    for operation in engine.posterior, engine.viterbi:
        with pytest.raises(ImpossibleDataError) as caught:
            operation(case.trellis)
        assert caught.value.step == 10 + row


@pytest.mark.usefixtures("short_subsequences")
def test_ties_go_to_the_first_state_across_boundaries():
    """Two alternating paths tie at every step; the one that ends in state 0 wins."""
    transitions = engine.TransitionWeights(engine.TransitionGraph(2, [0, 1], [1, 0]), np.zeros(2))
    emissions = engine.EmissionTable(np.zeros((1, 2))), np.zeros(1000, int)
    path, _ = engine.viterbi(
        engine.Trellis(np.array([0, 1000]), np.zeros(2), transitions, emissions)
    )
    assert_array_equal(path, np.arange(1, 1001) % 2)


@pytest.mark.parametrize("form", ["function", "varying"])
@pytest.mark.parametrize("shape", ["dense", "left-to-right"])
@pytest.mark.usefixtures("short_subsequences")
def test_two_halves_with_boundary_messages_equal_the_whole(shape, form):
    case = Case(shape, form, 4, [400], 1)
    whole, cut = case.trellis, 150
    left = replace(whole, offsets=np.array([0, cut + 1]))
    weights = whole.transitions.log_weights
    transitions = engine.TransitionWeights(
        case.graph, (lambda r: weights(r + cut)) if callable(weights) else weights
    )
    right = engine.Trellis(
        np.array([0, 400 - cut]), case.start, transitions, lambda r: case.emissions[r + cut]
    )
    carried = engine.boundary_message(left)
    right = replace(right, log_start=carried.message, continues=True)
    left = replace(left, log_end=engine.boundary_message(right, backward=True).message)
    assert_allclose(
        carried.log_scale + engine.log_likelihoods(right), engine.log_likelihoods(whole), rtol=1e-12
    )
    halves = np.vstack((engine.posterior(left), engine.posterior(right)[1:]))
    assert_allclose(halves, engine.posterior(whole), atol=1e-11)
    first, second, both = (
        engine.expected_counts(trellis, None, lambda _, counts: counts.sum(axis=0))
        for trellis in (left, right, whole)
    )
    for name in "start", "transitions", "emissions":
        assert_allclose(
            getattr(first, name) + getattr(second, name), getattr(both, name), atol=1e-9
        )
    apart = engine.expected_counts(right, by_sequence=True)
    assert_allclose(apart.transitions, [second.transitions], atol=1e-9)
    assert not apart.start.any()
    assert apart.emissions is None


def short_cases_with_ends(shape, form):
    for seed, kind in enumerate(3 * ENDS):
        lengths = [[5], [1], [1, 4, 2, 5, 3, 1, 5, 5, 2, 1]][seed // 4]
        yield Case(shape, form, 2 + seed % 3, lengths, seed).with_ends(kind)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_starts_and_ends_of_short_sequences_match_enumeration(shape, form):
    for case in short_cases_with_ends(shape, form):
        check_against_logs(case)
        check_against_enumeration(case)


@pytest.mark.parametrize("form", FORMS)
def test_the_k_best_paths_include_the_end(form):
    for case in short_cases_with_ends("sparse", form):
        check_k_best(case)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("short_subsequences")
def test_starts_and_ends_are_exact_across_boundaries(shape, form):
    for seed, kind in enumerate(ENDS):
        lengths = [[600], [300, 1, 90, 41, 42], [80] * 9 + [3, 200]][(seed + len(shape)) % 3]
        check_against_logs(Case(shape, form, [2, 3, 5, 9][seed], lengths, seed).with_ends(kind))


@pytest.mark.parametrize("lengths", [[2], [5, 1, 2], [700, 2, 300]])
@pytest.mark.usefixtures("short_subsequences")
def test_an_end_that_cannot_be_reached_is_named_at_the_last_row(lengths):
    case = Case("periodic", "function", 4, lengths, 1)
    log_end = np.zeros((len(lengths), 4))
    log_end[0, (lengths[0] - 1) % 4] = -np.inf
    trellis, last = replace(case.trellis, log_end=log_end), lengths[0] - 1
    assert_array_equal(np.isneginf(engine.log_likelihoods(trellis)), np.arange(len(lengths)) == 0)
    for operation in (
        engine.posterior,
        engine.viterbi,
        lambda t: engine.sample_paths(t, 1, case.rng),
    ):
        with pytest.raises(ImpossibleDataError) as caught:
            operation(trellis)
        assert caught.value.step == last
    assert_array_equal(engine.posterior(trellis, False), engine.posterior(case.trellis, False))
    for stop_at_each in False, True:
        assert np.concatenate(
            [*impossible_rows(trellis, case.emissions, stop_at_each)]
        ).tolist() == [last]


def test_the_support_begins_from_the_start_of_each_sequence():
    case = Case("periodic", "function", 2, [3, 3], 1)
    trellis = replace(case.trellis, log_start=np.array([[0, -np.inf], [-np.inf, 0]]))
    case.emissions[[1, 4], 0] = -np.inf
    assert np.concatenate([*impossible_rows(trellis, case.emissions, False)]).tolist() == [4]


def test_expanded_states_have_ends_of_their_own():
    case = Case("sparse", "lookup", 5, [4, 1, 3], 1).with_ends("mild")
    table, codes = case.trellis.log_emissions
    state_of, firsts = np.array([0, 0, 1, 2, 2]), [0, 2, 3]
    logs = table.logs[1:, :3]
    plain = replace(case.trellis, log_emissions=(engine.EmissionTable(logs[:, state_of]), codes))
    shared = replace(plain, log_emissions=(engine.EmissionTable(logs), codes), state_of=state_of)
    assert_allclose(engine.posterior(shared), np.add.reduceat(engine.posterior(plain), firsts, 1))
    expected, counts = (engine.expected_counts(t, by_sequence=True) for t in (plain, shared))
    assert_allclose(counts.transitions, expected.transitions)
    assert_allclose(counts.emissions, np.add.reduceat(expected.emissions, firsts, 2))


@pytest.mark.usefixtures("short_subsequences")
def test_counts_by_sequence_keep_no_table_for_each_subsequence():
    rng = np.random.default_rng(0)
    emissions = engine.EmissionTable(-rng.random((50_000, 4))), rng.integers(0, 50_000, 20_000)
    trellis = replace(Case("dense", "lookup", 4, [5000] * 4, 0).trellis, log_emissions=emissions)
    size = engine.expected_counts(trellis, by_sequence=True).emissions.nbytes
    tracemalloc.start()
    engine.expected_counts(trellis, by_sequence=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * size
