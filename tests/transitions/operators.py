"""Each kind of transitions beside its definition: the probability of one path, written plainly."""

from collections.abc import Callable
from itertools import groupby, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special, stats

import markovia as mk
from tests.oracles import log, log_sum


class Case(NamedTuple):
    transitions: Any
    log_transitions: Callable
    """log P(path | its first state), from the path and the covariate x."""


def rows(rng, *shape):
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def by_step(matrix_into):
    def log_transitions(path, x):
        transitions = enumerate(pairwise(path), 1)
        return sum(log(matrix_into(step, x[step])[pair]) for step, pair in transitions)

    return log_transitions


def thinned(rng, count):
    matrix = rows(rng, count, count) * (np.eye(count) + np.roll(np.eye(count), 1, axis=1))
    return matrix / matrix.sum(axis=1, keepdims=True)


def dense(rng, count):
    matrix = rows(rng, count, count)
    return Case(matrix, by_step(lambda *_: matrix))


def stored(rng, count):
    matrix = thinned(rng, count)
    return Case(sparse.csr_array(matrix), by_step(lambda *_: matrix))


def logit(rng, count, allowed=None):
    intercepts, slopes = rng.normal(size=(2, count, count))
    flags = True if allowed is None else allowed

    def matrix_into(_, x):
        return special.softmax(np.where(flags, intercepts + slopes * (x - 0.5), -np.inf), axis=1)

    return Case(mk.LogitTransitions(intercepts, slopes, "x", 0.5, allowed), by_step(matrix_into))


def limited_logit(rng, count):
    return logit(rng, count, np.triu(np.ones((count, count), bool)))


def per_step(rng, count):
    matrices = rows(rng, 400, count, count)
    matrices[2] = thinned(rng, count)
    return Case(matrices, by_step(lambda step, _: matrices[step]))


def cyclic(rng, count):
    matrices = rows(rng, 3, count, count)
    operator = mk.PerStepTransitions(matrices, cyclic=True)
    return Case(operator, by_step(lambda step, _: matrices[step % 3]))


def chosen(rng, count):
    matrices = rows(rng, 3, count, count)
    operator = mk.PerStepTransitions(matrices, covariate="x", values=[2, 0, 1])
    return Case(operator, by_step(lambda _, x: matrices[[2, 0, 1].index(x)]))


def second_order(rng, count):
    table = rows(rng, count, count, count)
    table[0] = thinned(rng, count)

    def log_transitions(path, _):
        padded = (path[0], *path)
        return sum(log(table[padded[at : at + 3]]) for at in range(len(path) - 1))

    return Case(mk.HigherOrderTransitions(table), log_transitions)


def third_order(rng, count):
    tables = [rows(rng, *[count] * axes) for axes in (2, 3, 4)]

    def log_transitions(path, _):
        runs = (path[max(at - 3, 0) : at + 1] for at in range(1, len(path)))
        return sum(log(tables[len(run) - 2][run]) for run in runs)

    return Case(mk.HigherOrderTransitions(tables[2], opening=tables[:2]), log_transitions)


def jumps_of(rng, count):
    jumps = rows(rng, count, count) * (1 - np.eye(count))
    return jumps / jumps.sum(axis=1, keepdims=True)


def by_sojourn(jumps, distributions):
    """Completed sojourns by their mass function, and the last by its survival function."""
    known = [
        (log(times.pmf(range(10))), log(times.sf(np.arange(10) - 1))) for times in distributions
    ]

    def log_transitions(path, _):
        *finished, (last, so_far) = sojourns = [(s, len(list(run))) for s, run in groupby(path)]
        total = sum(log(jumps[first[0], second[0]]) for first, second in pairwise(sojourns))
        total += sum(known[state][0][length] for state, length in finished)
        return total + (0 if jumps[last, last] else known[last][1][so_far])

    return log_transitions


def poisson(rng, count):
    jumps, means = jumps_of(rng, count), 1 + rng.exponential(2, count)
    distributions = [stats.poisson(mean - 1, loc=1) for mean in means]
    return Case(mk.PoissonDurations(jumps, means), by_sojourn(jumps, distributions))


def negative_binomial(rng, count, jumps=None):
    jumps = jumps_of(rng, count) if jumps is None else jumps
    means, sizes = 1.5 + rng.exponential(1, count), rng.uniform(0.5, 4, count)
    distributions = [
        stats.nbinom(n, n / (n + m - 1), loc=1) for m, n in zip(means, sizes, strict=True)
    ]
    return Case(mk.NegativeBinomialDurations(jumps, means, sizes), by_sojourn(jumps, distributions))


def one_way(rng, count):
    return negative_binomial(rng, count, np.eye(count)[np.minimum(np.arange(count) + 1, count - 1)])


def table(rng, count):
    jumps, masses = jumps_of(rng, count), rows(rng, count, 4)
    masses[0] = 0.25, 0, 0.75, 0
    distributions = [stats.rv_discrete(values=(range(1, 5), row)) for row in masses]
    case = Case(mk.TableDurations(jumps, masses), by_sojourn(jumps, distributions))
    # SciPy's survival function is 1 less a sum, which rounding may leave just off 0.
    longest = np.where(np.arange(count), 4, 3)

    def log_transitions(path, x):
        is_possible = all(len(list(run)) <= longest[state] for state, run in groupby(path))
        return case.log_transitions(path, x) if is_possible else -np.inf

    return Case(case.transitions, log_transitions)


KINDS = [
    dense, stored, logit, limited_logit, per_step, cyclic, chosen, second_order, third_order,
    poisson, negative_binomial, one_way, table,
]  # fmt: skip


def build(kind, seed, count=3, spacing=1.5):
    """A Gaussian model with these transitions, and their definition."""
    rng = np.random.default_rng(seed)
    with np.errstate(invalid="ignore"):
        case = kind(rng, count)
    start = np.eye(count)[0] if seed % 2 else rows(rng, count)
    family = mk.Gaussian(spacing * np.arange(count), variances=np.ones(count))
    return mk.HMM(start, case.transitions, family), case.log_transitions


class Enumerated:
    """Every path through one sequence."""

    def __init__(self, model, log_transitions, values, x):
        self.count = model.n_states
        self.paths = np.array(list(product(range(self.count), repeat=len(values))))
        transitions = [log_transitions(tuple(path), x) for path in self.paths.tolist()]
        self.priors = log(model.start)[self.paths[:, 0]] + transitions
        densities = stats.norm.logpdf(values, model.emissions.means.ravel()[self.paths])
        self.given = np.nancumsum(densities, axis=1)
        self.joint = self.priors + self.given[:, -1]
        self.total = log_sum(self.joint)
        self.alpha = self.by_state(self.priors[:, None] + self.given)
        self.both = self.by_state(self.joint[:, None])
        self.posterior = np.exp(self.both - self.total)
        self.filter = np.exp(self.alpha - log_sum(self.alpha, 1)[:, None])

    def by_state(self, logs):
        """(steps, states) the sum over the paths that pass through each."""
        passing = self.paths[..., None] == np.arange(self.count)
        return log_sum(np.where(passing, logs[..., None], -np.inf), 0)

    def indices_of(self, paths):
        return np.asarray(paths) @ self.count ** np.arange(self.paths.shape[1])[::-1]
