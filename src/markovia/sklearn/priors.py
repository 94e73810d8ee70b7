"""hmmlearn's arguments for priors and for constraints on covariances, in the library's terms."""

from typing import Any, NamedTuple

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.types import Floats
from markovia.emissions.gaussian.family import COVARIANCE_PARAMETER


def broadcast(value: Any, name: str, *shape: int, least: float = -np.inf) -> Floats:
    """An argument, broadcast to a parameter's shape."""
    array = numbers(value, name, (0, 1, 2, 3, 4))
    require(array >= least, array, name, f"at least {least:g}")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} must be a number or have shape {shape}") from None


def pseudo_counts(value: Any, name: str, *shape: int) -> Any:
    """From Dirichlet parameters. Below 1, the posterior has no mode to find."""
    if isinstance(value, int | float) and value == 1:
        return 0
    return broadcast(value, name, *shape, least=1) - 1


class CovarianceConstraints(NamedTuple):
    """Constraints on the Gaussians of a family, or of a mixture."""

    floor: float = 0.0
    """The least variance in any direction."""
    n_tied: int = 1
    """This many consecutive Gaussians share a covariance matrix."""
    degrees: Any = 0.0
    """(Gaussians,) what a prior adds to the observations behind each."""

    def applied(self, family: Any, statistics: Any = None) -> Any:
        """The family within the constraints. `statistics` are those of its last M step."""
        if hasattr(family, "components"):
            inner = self.applied(family.components, statistics and statistics[0]["components"])
            return family.replace(components=inner)
        name = COVARIANCE_PARAMETER[family.structure]
        spreads = getattr(family, name)
        if self.n_tied > 1:
            degrees = np.resize(self.degrees, len(spreads))
            sizes = statistics[1] + degrees + 1e-200 if statistics else np.ones(len(spreads))
            sizes = sizes.reshape(-1, self.n_tied, 1, 1)
            sums = (sizes * spreads.reshape(-1, self.n_tied, *spreads.shape[1:])).sum(axis=1)
            spreads = (sums / sizes.sum(axis=1)).repeat(self.n_tied, axis=0)
        if name == "variances":
            spreads = np.maximum(spreads, self.floor)
        elif self.floor:
            variances, axes = np.linalg.eigh(spreads)
            spreads = spreads + (axes * (self.floor - variances).clip(0)[..., None, :]) @ axes.mT
        return family.replace(**{name: spreads})
