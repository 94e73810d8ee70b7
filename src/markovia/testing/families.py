"""Checks of a family's density, sampling and learning against one another."""

import copy
import tempfile
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from markovia.core.parameters import Coordinates, frozen_masks
from markovia.core.statistics import add
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.learning.fitting import fit
from markovia.saving.models import load, save


def check_family(
    family: Emissions,
    log_density: Callable[[Sequences], Any] | None = None,
    *,
    emissions: Any = None,
    covariates: Mapping[str, Any] | None = None,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    """Raise `AssertionError`, naming the check, unless the family keeps the whole protocol.

    Args:
        family: two or more states that are easy to tell apart, with parameters of ordinary size.
        log_density: an independent (steps, states) answer, such as SciPy's, for data that it drew.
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
    trial = _Trial(model, model.sample(steps, rng, covariates=covariates).data, rng)
    checks: dict[str, Callable[[], None]] = {
        "density": lambda: trial.density(log_density),
        "statistics that add": trial.statistics,
        "an empty state": trial.empty_state,
        "a round trip": trial.round_trip,
        "EM": lambda: trial.climb(trial.data),
        "frozen parameters": trial.frozen,
        "missing values": trial.missing,
        "recovery": lambda: trial.recovery(emissions or type(family)),
        "forecasts": trial.forecasts,
    }
    for name, check in checks.items():
        try:
            check()
        except AssertionError as error:
            raise AssertionError(f"{type(family).__name__} fails on {name}: {error}") from error


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def _same(first: Emissions, second: Emissions, problem: str) -> None:
    for name, values in first.parameters().items():
        assert_allclose(values, second.parameters()[name], 1e-7, 1e-9, err_msg=f"{problem}: {name}")


class _Trial:
    """A model, and data that it drew."""

    def __init__(self, model: HMM, data: Sequences, rng: np.random.Generator) -> None:
        self.model, self.family, self.data, self.rng = model, model.emissions, data, rng
        self.values, self.weights = self.family.encode(data), model.posterior(data)

    def updated(self, values: Floats, weights: Floats) -> Emissions:
        return self.family.updated(self.family.summarise(values, weights), {})

    def density(self, expected: Callable[[Sequences], Any] | None) -> None:
        family, values = self.family, self.values
        _require(values.shape[1] == family.width, "`width` is not that of what `encode` gives")
        before, found = values.copy(), family.log_likelihoods(values)
        _require(found.shape == self.weights.shape, f"{found.shape} is not (rows, states)")
        _require((found < np.inf).all(), "a log density is NaN or infinite")
        assert_allclose(values, before, err_msg="it changed the values that it was given")
        assert_allclose(
            family.log_likelihoods(values[-1:]), found[-1:], 1e-9, 1e-9, err_msg="one row"
        )
        if expected is not None:
            assert_allclose(found[family.lags :], expected(self.data)[family.lags :], 1e-9, 1e-9)

    def statistics(self) -> None:
        cuts = [1, len(self.values) // 3]
        pieces = map(
            self.family.summarise, np.split(self.values, cuts), np.split(self.weights, cuts)
        )
        whole = self.updated(self.values, self.weights)
        _same(self.family.updated(reduce(add, pieces), {}), whole, "pieces differ from the whole")
        _same(self.updated(self.values, self.weights * 7), whole, "the size of the weights matters")

    def empty_state(self) -> None:
        found = self.updated(self.values, self.weights * (np.arange(self.family.n_states) > 0))
        before, after = (each.reordered(np.zeros(1, int)) for each in (self.family, found))
        moved = self.family.reordered(np.ones(1, int)).parameters()
        for name, values in before.parameters().items():
            if not np.array_equal(values, moved[name]):  # Otherwise the states may share it.
                assert_allclose(after.parameters()[name], values, 1e-12, err_msg=name)

    def round_trip(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save(self.model, Path(folder, "model.json"))
            _require(load(Path(folder, "model.json")) == self.model, "it changes when saved")
        _require(copy.deepcopy(self.model) == self.model, "it changes when copied")
        coordinates = Coordinates(self.family, {})
        _same(coordinates.at(coordinates.vector(self.family)), self.family, "as a vector")
        order = np.roll(np.arange(self.family.n_states), 1)
        found = self.family.reordered(order).log_likelihoods(self.values)
        assert_allclose(found, self.family.log_likelihoods(self.values)[:, order], 1e-9, 1e-9)

    def climb(self, data: Sequences, frozen: tuple[str, ...] = ()) -> None:
        """From a nearby start, EM never falls, and ends where no free parameter can gain."""
        coordinates = Coordinates(self.family, {})
        vector = coordinates.vector(self.family) + self.rng.normal(0, 0.05, coordinates.size)
        start = self.model.replace(emissions=coordinates.at(vector))
        names = [f"emissions.{name}" for name in frozen]
        found = fit(data, initial=start, frozen=names, tolerance=1e-4)
        noise = 1e-10 * abs(found.log_likelihood)
        _require(np.diff(found.history).min() >= -noise, "the likelihood fell")
        for name in names:
            assert_allclose(found.model.parameters()[name], start.parameters()[name], 1e-12)
        free = Coordinates(found.model.emissions, frozen_masks(self.family, frozen))
        best = free.vector(found.model.emissions) if free.size else np.empty(0)
        for name, span in free.spans.items():
            for step in np.eye(free.size)[span]:
                for size in (-0.03, -0.003, 0.003, 0.03):
                    near = found.model.replace(emissions=free.at(best + size * step))
                    gain = near.log_likelihood(data) - found.log_likelihood
                    _require(gain < 0.005, f"EM stopped where {name} could still gain {gain:.3g}")

    def frozen(self) -> None:
        for name in self.family.parameters():
            self.climb(self.data, (name,))

    def missing(self) -> None:
        gone = self.rng.random(self.data.n_steps) < 0.1
        values = self.family.encode(self._without(gone))
        _require(
            not self.family.log_likelihoods(values)[gone].any(), "a missing row holds evidence"
        )
        kept = self.updated(values[~gone], self.weights[~gone])
        _same(self.updated(values, self.weights), kept, "missing rows count")
        self.climb(self._without(self.rng.random(self.data.values.shape) < 0.1))

    def _without(self, gone: Any) -> Sequences:
        values = self.data.values.astype(float if self.data.values.dtype.kind in "fiub" else object)
        values[gone] = np.nan
        return Sequences(values, covariates=self.data.covariates, columns=self.data.columns)

    def recovery(self, emissions: Any) -> None:
        """The default fit beats the truth, and by no more than chance allows (Wilks's theorem)."""
        found = fit(self.data, self.family.n_states, emissions)
        gain = found.log_likelihood - self.model.log_likelihood(self.data)
        _require(not found.collapsed_states, "a state collapsed")
        _require(gain > -1e-3, f"the fit is {-gain:.3g} below the true parameters")
        limit = found.n_parameters / 2 + 4 * found.n_parameters**0.5 + 4
        _require(gain < limit, "the fit is far from the parameters that drew the data")

    def forecasts(self) -> None:
        """Where the family has `marginals`, they agree with what it draws."""
        try:
            self.family.marginals(self.values)
        except ValueError:
            return
        residuals = self.model.pseudo_residuals(self.data, seed=self.rng)
        for column in residuals.reshape(len(residuals), -1).T:
            if len(column := column[column == column]):
                errors = np.array([column.mean(), column.std() - 1]) * len(column) ** 0.5
                _require(np.abs(errors).max() < 4.5, "the residuals are not standard normal")
        means = self.model.one_step_ahead(self.data).mean.reshape(self.data.n_steps, -1)
        for at, (mean, seen) in enumerate(
            zip(means.T, self.data.values.reshape(means.shape).T, strict=True)
        ):
            if (known := mean == mean).any():
                errors = seen[known].astype(float) - mean[known]
                errors = np.sin(errors) if at in self.family.angles else errors
                limit = 4.5 * errors.std() / len(errors) ** 0.5
                _require(abs(errors.mean()) <= limit, "the mean is not that of the samples")
