"""The default fit on simulated problems, beside EM from the model that made the data.

`python -m benchmarks.search WORD ...` runs only the problems whose names hold one of the words.
`MARKOVIA_SEED` draws other problems of the same kinds.
"""

import os
import sys
import warnings
from typing import NamedTuple

import numpy as np

import markovia as mk
from benchmarks.timing import print_heading, print_row, timed

CLOSE, FAR = 3, 50


class Problem(NamedTuple):
    name: str
    truth: mk.HMM
    lengths: object
    emissions: str


def sticky(count, stay=0.9, entering=None):
    """A state stays, or else the next is drawn afresh, in the proportions `entering`."""
    entering = np.ones(count) if entering is None else np.array(entering, float)
    return stay * np.eye(count) + (1 - stay) * entering / entering.sum()


def problem(name, family, lengths, emissions, transitions=None):
    count = family.n_states
    transitions = sticky(count) if transitions is None else transitions
    truth = mk.HMM(np.full(count, 1 / count), transitions, family)
    shape = f"{count} states, {family.n_columns} column(s), {np.sum(lengths):,} steps"
    return Problem(f"{name}: {shape}", truth, lengths, emissions)


def normal(rng, count, columns, deviation, structure="full"):
    means = rng.normal(0, deviation, (count, columns))
    return mk.Gaussian(means, rng.uniform(0.6, 1.4, means.shape), structure=structure)


def uneven(rng, count):
    """Sojourns of 3 to 50 steps, and a few likely successors for each state."""
    stay = 1 - np.exp(rng.uniform(np.log(0.02), np.log(0.3), (count, 1)))
    jumps = rng.dirichlet(np.full(count, 0.5), count) + 0.2 * np.roll(np.eye(count), 1, axis=1)
    return stay * np.eye(count) + (1 - stay) * jumps / jumps.sum(axis=1, keepdims=True)


def gaussians(rng):
    for count, columns, steps, deviation in [
        (2, 1, 200, 3), (3, 2, 300, 2), (5, 3, 1000, 2), (8, 2, 5000, 3), (10, 5, 10_000, 1.2),
        (12, 30, 20_000, 0.7), (20, 13, 100_000, 0.7), (4, 50, 10_000, 0.4), (30, 8, 30_000, 1.5),
        (6, 4, 1_000_000, 1),
    ]:  # fmt: skip
        yield problem("full", normal(rng, count, columns, deviation), steps, "gaussian")
    for count, columns, steps, deviation in [
        (6, 20, 600, 0.7), (15, 10, 8000, 1), (30, 50, 20_000, 0.4), (25, 3, 40_000, 3),
        (10, 39, [150] * 100, 0.4), (16, 6, 300_000, 1),
    ]:  # fmt: skip
        family = normal(rng, count, columns, deviation, "diagonal")
        yield problem("diagonal", family, steps, "diagonal_gaussian", uneven(rng, count))
    tied = mk.Gaussian(
        rng.normal(0, 1, (7, 6)), covariances=0.7 + 0.3 * np.eye(6), structure="tied"
    )
    yield problem("tied", tied, 4000, "tied_gaussian")
    roots = rng.normal(size=(5, 4, 4))
    shapes = mk.Gaussian(np.zeros((5, 4)), covariances=roots @ roots.mT + 0.1 * np.eye(4))
    yield problem("covariances only", shapes, 6000, "gaussian", sticky(5, 0.97))


def overlapping(rng):
    for count, gap, steps, stay in [
        (2, 0.7, 3000, 0.95), (3, 1, 2000, 0.95), (4, 1.2, 10_000, 0.9), (6, 1.5, 20_000, 0.95),
        (10, 2, 20_000, 0.95), (3, 0.6, 1_000_000, 0.97), (5, 2.5, 400, 0.9),
    ]:  # fmt: skip
        family = mk.Gaussian(gap * np.arange(count), 1)
        yield problem("overlapping", family, steps, "gaussian", sticky(count, stay))
    spreads = mk.Gaussian(np.zeros(4), [0.25, 1, 4, 16])
    yield problem("overlapping spreads", spreads, 8000, "gaussian", sticky(4, 0.98))
    family = normal(rng, 5, 2, 3)
    yield problem("overlapping, no memory", family, 3000, "gaussian", sticky(5, 0))


def rare(rng):
    for means, variances, entering, steps in [
        ([0, 4, 15], 1, [1, 1, 1e-3], 200_000),
        ([0, 4, 15, -9], 1, [1, 1, 1e-4, 1e-4], 1_000_000),
        ([0, 6, 3], 1, [1, 1, 1e-3], 300_000),
        ([0, 5, 10, 30], 1, [1, 1, 1, 0.05], 3000),
        ([0, 4, 2], [1, 1, 100], [1, 1, 2e-3], 150_000),
        ([0, 5, 1], [1, 1, 1e-4], [1, 1, 0.02], 20_000),
    ]:
        transitions = sticky(len(means), 0.95, entering)
        yield problem("rare", mk.Gaussian(means, variances), steps, "gaussian", transitions)
    transitions = sticky(8, 0.95, [1] * 6 + [3e-3] * 2)
    family = normal(rng, 8, 5, 2, "diagonal")
    yield problem("rare", family, 400_000, "diagonal_gaussian", transitions)
    transitions = sticky(3, 0.95, [1, 1, 5e-4])
    yield problem("rare counts", mk.Poisson([1, 6, 40]), 500_000, "poisson", transitions)
    table = rng.dirichlet(np.full(10, 0.4), 4)
    transitions = sticky(4, 0.98, [1, 1, 1, 5e-3])
    yield problem("rare symbols", mk.Categorical(table), 300_000, "categorical", transitions)


def heavy_tailed(rng):
    for count, degrees, steps in [(2, 1, 500), (3, 1.5, 1500), (3, 0.7, 3000), (6, 2, 10_000)]:
        family = mk.StudentT(5 * np.arange(count), 1, degrees)
        yield problem("heavy tails", family, steps, "student_t")
    for count, columns, steps in [(4, 3, 3000), (8, 10, 20_000)]:
        scales = np.tile(np.eye(columns), (count, 1, 1))
        family = mk.StudentT(rng.normal(0, 2, (count, columns)), scales, 2.5)
        yield problem("heavy tails", family, steps, "student_t")
    yield problem("heavy counts", mk.NegativeBinomial([1, 20, 500], 1.5), 3000, "negative_binomial")
    yield problem("heavy amounts", mk.LogNormal([0, 3, 7, 12], [1, 1, 2, 1]), 4000, "log_normal")


def widely_scaled(rng):
    for name, family, steps in [
        ("poisson", mk.Poisson([0.1, 3, 100_000]), 1500),
        ("poisson", mk.Poisson([0.02, 1, 8, 60, 3000, 1e7]), 6000),
        ("gaussian", mk.Gaussian([0, 0.01, 1000], [1e-6, 1e-6, 1e4]), 1500),
        ("gaussian", mk.Gaussian([0, 5, 10, 1e6, 1e6 + 50], [1, 1, 1, 25, 25]), 5000),
        ("gaussian", mk.Gaussian(np.zeros(4), [1e-8, 1e-3, 1, 1e6]), 2000),
        ("gamma", mk.Gamma([5, 5, 2, 20], [1e-4, 1e-3, 10, 1e4]), 3000),
        ("exponential", mk.Exponential([1e4, 100, 1, 1e-4]), 3000),
        ("weibull", mk.Weibull([2, 4, 1], [0.01, 0.1, 1e4]), 2000),
    ]:
        yield problem(f"wide {name}", family, steps, name)


def autoregressions(rng):
    for slopes, steps in [([0.9, -0.5], 400), ([0.95, 0.3, -0.7], 3000)]:
        family = mk.Autoregression(np.zeros(len(slopes)), slopes, 1)
        yield problem("autoregression", family, steps, "autoregression", sticky(len(slopes), 0.97))
    for count, columns, lags, steps in [
        (5, 2, 1, 4000), (8, 3, 2, 10_000), (20, 2, 1, 8000), (20, 6, 1, 8000), (20, 10, 1, 8000),
        (10, 4, 3, 100_000),
    ]:  # fmt: skip
        turns = np.linalg.qr(rng.normal(size=(count, lags, columns, columns)))[0] * 0.9 / lags
        noise = np.eye(columns) * rng.uniform(0.1, 0.5, (count, 1, 1))
        family = mk.Autoregression(rng.normal(0, 0.3, (count, columns)), turns, noise)
        spelling = f"autoregression({lags})"
        yield problem(spelling, family, steps, spelling, sticky(count, 0.95))


def other_families(rng):
    for count, symbols, lengths in [(3, 6, 500), (8, 15, [100] * 50), (15, 200, 50_000)]:
        family = mk.Categorical(rng.dirichlet(np.full(symbols, 0.3), count))
        yield problem("symbols", family, lengths, "categorical", uneven(rng, count))
    yield problem("counts", mk.Poisson(rng.gamma(1, 2, (12, 25))), 10_000, "poisson")
    yield problem("flags", mk.Bernoulli(rng.beta(0.5, 0.5, (10, 40))), 5000, "bernoulli")
    yield problem("angles", mk.VonMises([-3, -1, 0, 2], [2, 20, 5, 8]), 3000, "von_mises")
    yield problem("proportions", mk.Beta([1, 20, 8], [9, 20, 1]), 1000, "beta")
    mixture = mk.Mixture(np.full((4, 2), 0.5), normal(rng, 8, 3, 2.5))
    yield problem("mixture", mixture, 5000, "mixture(2)")


KINDS = gaussians, overlapping, rare, heavy_tailed, widely_scaled, autoregressions, other_families


def main(words=()):
    warnings.simplefilter("ignore", mk.FitWarning)
    seed = int(os.environ.get("MARKOVIA_SEED", 0))
    print_heading("Problem", "Nats short", "Seconds", "Says that it may be")
    results = []
    for at, kind in enumerate(KINDS):
        for name, truth, lengths, emissions in kind(np.random.default_rng([seed, at])):
            if words and not any(word in name for word in words):
                continue
            data = truth.sample(lengths, seed=[seed, at, np.sum(lengths)]).data
            target = mk.fit(data, initial=truth, tolerance=0.01).log_likelihood
            fit, seconds = timed(lambda: mk.fit(data, truth.n_states, emissions))  # noqa: B023
            short, says = target - fit.log_likelihood, "local optimum" in " ".join(fit.notes)
            print_row(name, f"{short:.2f}", f"{seconds:.1f}", "yes" * says)
            results.append((short, seconds, says))
    short, seconds, says = np.transpose(results)
    print(
        f"\n{np.sum(short <= CLOSE)} of {len(results)} within {CLOSE} nats; {np.sum(short > FAR)} "
        f"over {FAR} short, {np.sum((short > FAR) & (says == 0))} of them in silence; "
        f"median {np.median(seconds):.1f} s, longest {seconds.max():.0f} s"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
