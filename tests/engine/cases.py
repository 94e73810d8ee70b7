"""Random trellises of every kind, and the checks that hold the engine to the oracles."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from markovia import engine
from tests.oracles import LogDomain, every_path, log, log_sum, path_weight

SHAPES = ["dense", "sticky", "sparse", "periodic", "left-to-right", "never-mixing", "faint"]
FORMS = ["function", "lookup", "varying"]
ENDS = ["shared", "mild", "tiny", "pinned"]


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
        # Emissions from barely informative to far beyond what a float can hold.
        table = -rng.exponential([0.02, 1, 400][seed % 3], (12, states))
        codes = np.repeat(rng.integers(-1, 12, rows), rng.integers(1, 6, rows))[:rows]
        self.emissions = np.vstack((table, np.zeros(states)))[codes]
        self.transitions = np.broadcast_to(log(matrix), (rows, states, states))
        self.graph = graph = engine.TransitionGraph(states, *np.nonzero(matrix))
        weights = log(matrix[graph.sources, graph.targets])
        if form == "varying":
            self.transitions = self.transitions + rng.normal(3, 1, self.transitions.shape)
            weights = self.transitions[:, graph.sources, graph.targets].__getitem__
        emissions = (
            (engine.EmissionTable(table), codes) if form == "lookup" else self.emissions.__getitem__
        )
        self.trellis = engine.Trellis(
            self.offsets, self.start, engine.TransitionWeights(graph, weights), emissions
        )
        self.codes, self.form, self.rng = codes, form, rng
        self.end = np.zeros((len(lengths), states))

    def with_ends(self, kind):
        """A "shared" end; or a start and an end for each sequence, "mild", "tiny" or "pinned"."""
        shape, scale = self.end.shape, 900 if kind == "tiny" else 2
        start, end = -self.rng.exponential(scale, (2, *shape))
        if kind == "shared":
            start, end = self.start, end[0]
        self.start = start
        if kind == "pinned":  # To the least likely state that can be reached.
            for index, (_, parts) in enumerate(self.sequences()):
                last = LogDomain(*parts).alpha[-1]
                state = np.where(last > -np.inf, last, np.inf).argmin()
                end[index] = log(np.arange(shape[1]) == state)
        self.end = np.broadcast_to(end, shape)
        self.trellis = replace(self.trellis, log_start=start, log_end=end)
        return self

    def sequences(self, with_end=True):
        """Each one's rows, and the arguments of the oracles, whose last emission takes the end."""
        for index, (first, stop) in enumerate(pairwise(self.offsets)):
            emissions = self.emissions[first:stop].copy()
            emissions[-1] += self.end[index] if with_end else 0
            start = np.broadcast_to(self.start, self.end.shape)[index]
            yield slice(first, stop), (start, self.transitions[first:stop], emissions)

    def by_code(self, rows, counts):
        table = np.zeros((13, counts.shape[1]))
        np.add.at(table, self.codes[rows] + 1, counts)
        return table


def joined(truths, name):
    return np.concatenate([getattr(truth, name) for truth in truths])


def check_against_logs(case):
    trellis, graph, lasts = case.trellis, case.graph, case.offsets[1:] - 1
    truths = open_ended = [LogDomain(*parts) for _, parts in case.sequences()]
    if trellis.log_end is not None:
        open_ended = [LogDomain(*parts) for _, parts in case.sequences(with_end=False)]

    totals = [truth.total for truth in truths]
    assert_allclose(engine.log_likelihoods(trellis), totals, rtol=1e-11, atol=1e-11)
    close = {"rtol": 1e-8, "atol": 1e-200}
    assert_allclose(engine.posterior(trellis), joined(truths, "posterior"), **close)
    filtered = engine.posterior(trellis, smooth=False)
    assert_allclose(filtered, joined(open_ended, "filter"), **close)
    alpha, beta = joined(open_ended, "alpha"), joined(truths, "beta")
    beta[lasts] = case.end
    for expected, backward, added in (alpha, False, case.emissions), (beta, True, 0):
        relative, constants = engine.log_messages(trellis, backward)
        assert_allclose(relative + constants[:, None] + added, expected, rtol=1e-10, atol=1e-9)
        _, message, constant = engine.boundary_message(trellis, backward)
        message = message + constant + (0 if backward else case.emissions[-1])
        assert_allclose(message, expected[0 if backward else -1], rtol=1e-10, atol=1e-9)

    path, weights = engine.viterbi(trellis)
    assert_allclose(weights, [truth.best for truth in truths], rtol=1e-11, atol=1e-11)
    walked = [path_weight(path[span], *parts) for span, parts in case.sequences()]
    assert_allclose(walked, weights, rtol=1e-11, atol=1e-11)
    for best, expected in (False, totals), (True, weights):
        carried = engine.boundary_message(trellis, max_plus=best).log_likelihoods
        assert_allclose(carried, expected, rtol=1e-11, atol=1e-11)

    times = np.arange(1.0, len(truths) + 1)
    start, pairs, tables = [], [], []
    for n, truth, (span, _) in zip(times, truths, case.sequences(), strict=True):
        start.append(n * truth.posterior[0])
        pairs.append(n * truth.pairs.sum(axis=0)[graph.sources, graph.targets])
        tables.append(case.by_code(span, n * truth.posterior))
    summed = {"summarise_transitions": lambda _, counts: counts.sum(axis=0)}
    for options in summed, {"by_sequence": True}, {"by_sequence": True, **summed}:
        counts = engine.expected_counts(trellis, times, case.by_code, **options)
        axis = () if "by_sequence" in options else 0
        assert_allclose(counts.log_likelihoods, totals, rtol=1e-11, atol=1e-11)
        assert_allclose(counts.start, np.sum(start, axis), **close)
        is_summarised = case.form == "varying" and "summarise_transitions" in options
        expected = np.sum(pairs, 0 if is_summarised else axis)
        assert_allclose(counts.transitions, expected, rtol=1e-8, atol=1e-100)
        expected = np.sum(tables, axis if case.form == "lookup" else 0)
        assert_allclose(counts.emissions, expected, **close)


def check_against_enumeration(case):
    totals, posterior = engine.log_likelihoods(case.trellis), engine.posterior(case.trellis)
    drawn, drawn_weights = engine.sample_paths(case.trellis, 5, case.rng)
    for index, (span, parts) in enumerate(case.sequences()):
        paths, weights = every_path(*parts)
        assert totals[index] == pytest.approx(log_sum(weights), rel=1e-12, abs=1e-12)
        visits = paths[:, :, None] == np.arange(case.graph.n_expanded)
        expected = np.tensordot(np.exp(weights - log_sum(weights)), visits, 1)
        assert_allclose(posterior[span], expected, atol=1e-11)
        # A path's weight is added up from the probabilities with which it was drawn.
        walked = [path_weight(path, *parts) for path in drawn[span].T]
        assert_allclose(drawn_weights[index], walked, rtol=1e-11, atol=1e-10)


def check_k_best(case):
    ranked = engine.k_best_paths(case.trellis, 7)
    for (paths, weights), (_, parts) in zip(ranked, case.sequences(), strict=True):
        every_weight = every_path(*parts)[1]
        best = np.sort(every_weight[every_weight > -np.inf])[::-1][:7]
        assert_allclose(weights, best, rtol=1e-11, atol=1e-11)
        assert_allclose([path_weight(path, *parts) for path in paths], best, rtol=1e-11, atol=1e-11)
        assert len(np.unique(paths, axis=0)) == len(best)
