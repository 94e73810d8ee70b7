"""Chains with very rare transitions, and their answers in rational arithmetic."""

from fractions import Fraction
from math import inf

import numpy as np
from scipy.sparse import csr_array

STORAGES = [np.array, csr_array]


def rare_chain(seed, irreducible=False):
    """A matrix of 2 to 9 states, with zeros, and probabilities down to 1e-18."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 10))
    present = rng.random((size, size)) < rng.uniform(0.1, 0.6)
    if irreducible:
        present[np.arange(size), np.roll(np.arange(size), 1)] = True
    weights = present * 10.0 ** -rng.uniform(0, 18, (size, size))
    weights[np.arange(size), rng.integers(0, size, size)] += 1
    return weights / weights.sum(axis=1, keepdims=True)


def rational(matrix):
    """The exact values of the floats, with the diagonal that makes each row sum to exactly 1."""
    rows = [[Fraction(float(entry)) for entry in row] for row in matrix]
    for state, row in enumerate(rows):
        row[state] += 1 - sum(row)
    return rows


def solve(system, rhs):
    """Gauss-Jordan elimination."""
    rows = [[*row, value] for row, value in zip(system, rhs, strict=True)]
    for at in range(len(rows)):
        rows[at:] = sorted(rows[at:], key=lambda row: row[at] == 0)
        pivot = [Fraction(entry) / rows[at][at] for entry in rows[at]]
        rows = [[a - row[at] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[at] = pivot
    return [row[-1] for row in rows]


def total_reward(rows, inside, rewards, discount=1):
    """{state: x} where x = rewards + discount P x within `inside`."""
    system = [[(i == j) - discount * rows[i][j] for j in inside] for i in inside]
    return dict(zip(inside, solve(system, [rewards[i] for i in inside]), strict=True))


def reachable(rows, origin, stops=()):
    visited = [origin]
    for state in visited:
        if state not in stops:
            visited += [j for j, p in enumerate(rows[state]) if p and j not in visited]
    return set(visited)


def closed_classes(rows):
    reach = [reachable(rows, state) for state in range(len(rows))]
    closed = {frozenset(r) for i, r in enumerate(reach) if all(i in reach[j] for j in r)}
    return sorted(map(sorted, closed))


def stationary(rows, members=None):
    members = members or range(len(rows))
    system = [[rows[i][j] - (i == j) for i in members] for j in members[1:]]
    probabilities = solve([[1] * len(members), *system], [1] + [0] * len(system))
    return [
        dict(zip(members, probabilities, strict=True)).get(state, 0) for state in range(len(rows))
    ]


def hitting_probabilities(rows, targets, avoided=()):
    states, stops = range(len(rows)), {*targets, *avoided}
    inside = [i for i in states if i not in stops and reachable(rows, i, stops) & set(targets)]
    solution = total_reward(rows, inside, [sum(row[j] for j in targets) for row in rows])
    return [solution.get(state, int(state in targets)) for state in states]


def hitting_times(rows, targets):
    probabilities = hitting_probabilities(rows, targets)
    inside = [
        i for i, probability in enumerate(probabilities) if probability == 1 and i not in targets
    ]
    solution = total_reward(rows, inside, [1] * len(rows))
    return [solution.get(state, 0 if state in targets else inf) for state in range(len(rows))]


def assert_exact(actual, expected, tolerance=1e-12):
    """Relatively close in every entry, so that zeros and infinities must match."""
    actual = actual.toarray() if hasattr(actual, "toarray") else actual
    np.testing.assert_allclose(actual, np.array(expected, dtype=float), rtol=tolerance, atol=0)
