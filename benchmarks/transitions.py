"""How time grows with the non-zeros of a sparse matrix, and with the longest duration."""

import numpy as np
from scipy import sparse, stats

import markovia as mk
from benchmarks.timing import best_time, print_row

SYMBOLS = 8
OPERATIONS = {
    "score": lambda model, data: model.log_likelihood(data),
    "Viterbi": lambda model, data: model.decode(data),
    "posterior": lambda model, data: model.posterior(data),
    "EM step": lambda model, data: mk.fit(data, initial=model, max_iterations=1),
}


def sparse_case(states, per_row, steps=200):
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(states), per_row)
    targets = rng.integers(states, size=len(sources))
    targets[::per_row] = np.roll(np.arange(states), 1)
    chances = rng.dirichlet(np.ones(per_row), states).ravel()
    matrix = sparse.csr_array((chances, (sources, targets)), (states, states))
    table = rng.dirichlet(np.ones(SYMBOLS), states)
    model = mk.HMM(None, matrix, mk.Categorical(table))
    data = model.sample(steps, seed=0).observations
    forward, total = model.start, 0
    for symbol in data:
        forward = forward * table[:, symbol]
        total += np.log(forward.sum())
        forward = forward / forward.sum() @ matrix
    return matrix.nnz, model, data, total


def duration_case(longest, steps=5000):
    rng = np.random.default_rng(0)
    jumps, lengths = (1 - np.eye(3)) / 2, rng.dirichlet(np.ones(longest), 3)
    table = rng.dirichlet(np.ones(SYMBOLS), 3)
    model = mk.HMM(None, mk.TableDurations(jumps, lengths), mk.Categorical(table))
    data = model.sample(steps, seed=0).observations
    # The check counts down the time that remains of a stay, where the library counts its age.
    forward, total = lengths / 3, 0
    for symbol in data:
        forward = forward * table[:, symbol, None]
        total += np.log(forward.sum())
        forward /= forward.sum()
        entering = (forward[:, 0] @ jumps)[:, None] * lengths
        forward = np.pad(forward[:, 1:], ((0, 0), (0, 1))) + entering
    return longest, model, data, total


def report(heading, unit, cases):
    """Milliseconds for each question, then the power of the size that they grow with."""
    print_row(heading, unit, *(f"{name}, ms" for name in OPERATIONS))
    print_row(*["---"] * (2 + len(OPERATIONS)))
    sizes, times = [], []
    for label, (size, model, data, expected) in cases:
        np.testing.assert_allclose(model.log_likelihood(data), expected, rtol=1e-10)
        calls = (lambda ask=ask, m=model, d=data: ask(m, d) for ask in OPERATIONS.values())
        sizes.append(size)
        times.append([best_time(call, 5, 0.3) for call in calls])
        print_row(label, f"{size:,}", *(f"{1e3 * each:.1f}" for each in times[-1]))
    powers = (stats.linregress(np.log(sizes), each).slope for each in np.log(times).T)
    print_row("power (1 is linear)", "", *(f"{power:.2f}" for power in powers))
    print()


def main():
    counts = (1_000, 3_000, 10_000, 30_000, 100_000)
    report("states", "non-zeros", ((f"{n:,}", sparse_case(n, 5)) for n in counts))
    report("states", "non-zeros", (("10,000", sparse_case(10_000, n)) for n in (4, 16, 64)))
    lengths = (25, 100, 200, 400, 800, 1600)
    report("states", "longest duration", ((3, duration_case(n)) for n in lengths))
