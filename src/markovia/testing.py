"""The test that every emission family passes, for families of your own."""

import copy
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_, assert_allclose

from markovia import engine
from markovia.core.parameters import WorkingParameters, frozen_masks
from markovia.core.statistics import add
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import MemorySource
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.stack import Stack
from markovia.learning.fitting import fit
from markovia.learning.score import Score, has_score
from markovia.saving.models import load, save

_PERTURBATIONS = -0.03, -0.003, 0.003, 0.03


def check_family(
    family: Emissions,
    log_density: Callable[[Sequences], Any] | None = None,
    *,
    emissions: Any = None,
    covariates: Mapping[str, Any] | None = None,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    """Raise `AssertionError`, naming the check, unless the family meets the whole protocol.

    Args:
        family: two or more states that are easy to tell apart, with parameters of ordinary size.
        log_density: an independent (steps, states) answer, such as SciPy's, for a sample from it.
        emissions: how `fit` is asked for this family; by default, by its class.
        covariates: (steps,) values of those that it reads; by default, standard normal.

    >>> import markovia as mk
    >>> from scipy.stats import poisson
    >>> check_family(mk.Poisson([1, 9]), lambda data: poisson.logpmf(data.values[:, None], [1, 9]))
    """
    rng, count = np.random.default_rng(seed), family.n_states
    if covariates is None:
        covariates = {name: rng.normal(size=steps) for name in family.covariates}
    model = HMM(np.full(count, 1 / count), 0.9 * np.eye(count) + 0.1 / count, family)
    suite = _Checks(model, model.sample(steps, rng, covariates=covariates).data, rng)
    checks: dict[str, Callable[[], None]] = {
        "density": lambda: suite.density(log_density),
        "statistics that add": suite.statistics,
        "an empty state": suite.empty_state,
        "a round trip": suite.round_trip,
        "the score": suite.score,
        "EM": lambda: suite.em(suite.data),
        "frozen parameters": suite.frozen,
        "missing values": suite.missing,
        "recovery": lambda: suite.recovery(emissions or type(family)),
        "forecasts": suite.forecasts,
    }
    for name, check in checks.items():
        try:
            check()
        except AssertionError as error:
            raise AssertionError(f"{type(family).__name__} fails on {name}: {error}") from error


def _assert_same(first: Emissions, second: Emissions, problem: str) -> None:
    for name, values in first.parameters().items():
        assert_allclose(values, second.parameters()[name], 1e-7, 1e-9, err_msg=f"{problem}: {name}")


class _Checks:
    """A model, a sample from it, and a method for each check."""

    def __init__(self, model: HMM, data: Sequences, rng: np.random.Generator) -> None:
        self.model, self.family, self.data, self.rng = model, model.emissions, data, rng
        trellis = EncodedData(model, data).trellis(model)
        self.values = self.family.encode(data)
        self.weights = engine.posterior(replace(trellis, state_of=None))

    def density(self, expected: Callable[[Sequences], Any] | None) -> None:
        family, values = self.family, self.values
        assert_(values.shape[1] == family.width, "`width` is not that of what `encode` gives")
        before, logs = values.copy(), family.log_likelihoods(values)
        assert_(logs.shape == self.weights.shape, f"{logs.shape} is not (rows, states)")
        assert_((logs < np.inf).all(), "a log density is NaN or infinite")
        assert_allclose(values, before, err_msg="it changed the values that it was given")
        last = family.log_likelihoods(values[-1:])
        assert_allclose(last, logs[-1:], 1e-9, 1e-9, err_msg="one row")
        if expected is not None:
            assert_allclose(logs[family.lags :], expected(self.data)[family.lags :], 1e-9, 1e-9)

    def statistics(self) -> None:
        family, values, weights = self.family, self.values, self.weights
        cuts, whole = [1, len(values) // 3], family.reestimated(values, weights)
        summed = reduce(
            add, map(family.sufficient_statistics, np.split(values, cuts), np.split(weights, cuts))
        )
        _assert_same(family.m_step(summed, {}), whole, "slices differ from the whole")
        scaled = family.reestimated(values, weights * 7)
        _assert_same(scaled, whole, "the size of the weights matters")

    def empty_state(self) -> None:
        if (family := self.family).memory:  # A state still counts as an earlier one.
            return
        new = family.reestimated(self.values, self.weights * (family.latest_states > 0))
        before, after = (f.reordered(np.zeros(1, int)).parameters() for f in (family, new))
        second = family.reordered(np.ones(1, int)).parameters()
        for name, values in before.items():
            if not np.array_equal(values, second[name]):  # Otherwise the states may share it.
                assert_allclose(after[name], values, 1e-12, err_msg=name)

    def round_trip(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save(self.model, Path(folder, "model.json"))
            assert_(load(Path(folder, "model.json")) == self.model, "it changes when saved")
        assert_(copy.deepcopy(self.model) == self.model, "it changes when copied")
        coordinates = WorkingParameters(self.family, {})
        _assert_same(coordinates.at(coordinates.vector(self.family)), self.family, "as a vector")
        order = np.roll(np.arange(self.family.n_states), 1)
        logs = self.family.reordered(order).log_likelihoods(self.values)
        expected = self.family.log_likelihoods(self.values)[:, self.family.steady_histories[order]]
        assert_allclose(logs[:, self.family.steady_histories], expected, 1e-9, 1e-9)

    def score(self) -> None:
        """Where the family has a `score`, it is the slope of the log-likelihood."""
        if not has_score(self.family):
            return
        data = self._with_missing(self.rng.random(self.data.values.shape) < 0.1)
        score = Score(Stack(MemorySource(data), EMProblem(self.model), self.model))
        size = score.coordinates.size
        vector = score.coordinates.vector(self.model) + self.rng.normal(0, 0.05, size)
        ahead, behind = (score.at(vector + gap * np.eye(size))[0] for gap in (1e-5, -1e-5))
        found, slopes = score.at(vector[None])[1][0], (ahead - behind) / 2e-5
        for name, span in score.coordinates.spans.items():
            assert_allclose(found[span], slopes[span], 1e-5, 1e-6 * data.n_steps, err_msg=name)

    def em(self, data: Sequences, frozen: tuple[str, ...] = ()) -> None:
        """From a nearby start, EM never lowers the likelihood, and ends at a local optimum."""
        coordinates = WorkingParameters(self.family, {})
        vector = coordinates.vector(self.family) + self.rng.normal(0, 0.05, coordinates.size)
        initial = self.model.replace(emissions=coordinates.at(vector))
        names = [f"emissions.{name}" for name in frozen]
        result = fit(data, initial=initial, frozen=names, tolerance=1e-4)
        rounding = 1e-10 * abs(result.log_likelihood)
        assert_(np.diff(result.history).min() >= -rounding, "the likelihood fell")
        for name in names:
            assert_allclose(result.model.parameters()[name], initial.parameters()[name], 1e-12)
        free = WorkingParameters(result.model.emissions, frozen_masks(self.family, frozen))
        best = free.vector(result.model.emissions) if free.size else np.empty(0)
        for name, entries in free.spans.items():
            for direction, size in product(np.eye(free.size)[entries], _PERTURBATIONS):
                near = result.model.replace(emissions=free.at(best + size * direction))
                gain = near.log_likelihood(data) - result.log_likelihood
                assert_(gain < 0.005, f"EM stopped where {name} could still gain {gain:.3g}")

    def frozen(self) -> None:
        for name in self.family.parameters():
            self.em(self.data, (name,))

    def missing(self) -> None:
        family, missing = self.family, self.rng.random(self.data.n_steps) < 0.1
        values = family.encode(self._with_missing(missing))
        logs = family.log_likelihoods(values)
        assert_(not logs[missing].any(), "the log-likelihood of a missing row is not 0")
        complete = family.reestimated(values[~missing], self.weights[~missing])
        _assert_same(family.reestimated(values, self.weights), complete, "missing rows count")
        self.em(self._with_missing(self.rng.random(self.data.values.shape) < 0.1))

    def _with_missing(self, missing: Any) -> Sequences:
        values = self.data.values.astype(float if self.data.values.dtype.kind in "fiub" else object)
        values[missing] = np.nan
        return Sequences(values, covariates=self.data.covariates, columns=self.data.columns)

    def recovery(self, emissions: Any) -> None:
        """The default fit beats the truth, and by no more than chance allows (Wilks's theorem)."""
        result = fit(self.data, self.family.n_states, emissions)
        gain = result.log_likelihood - self.model.log_likelihood(self.data)
        assert_(not result.collapsed_states, "a state collapsed")
        assert_(gain > -1e-3, f"the fit is {-gain:.3g} below the true parameters")
        limit = result.n_parameters / 2 + 4 * result.n_parameters**0.5 + 4
        assert_(gain < limit, "the fit is far from the parameters that generated the data")

    def forecasts(self) -> None:
        """Where the family has `marginals`, they agree with its samples."""
        try:
            self.family.marginals(self.values)
        except ValueError:
            return
        residuals = self.model.pseudo_residuals(self.data, seed=self.rng)
        for column in residuals.reshape(len(residuals), -1).T:
            if len(column := column[column == column]):
                errors = np.array([column.mean(), column.std() - 1]) * len(column) ** 0.5
                assert_(np.abs(errors).max() < 4.5, "the residuals are not standard normal")
        means = self.model.one_step_ahead(self.data).mean.reshape(self.data.n_steps, -1)
        observed = self.data.values.reshape(means.shape)
        for at, mean in enumerate(means.T):
            if (known := mean == mean).any():
                errors = observed[known, at].astype(float) - mean[known]
                errors = np.sin(errors) if at in self.family.angles else errors
                limit = 4.5 * errors.std() / len(errors) ** 0.5
                assert_(abs(errors.mean()) <= limit, "the mean is not that of the samples")
