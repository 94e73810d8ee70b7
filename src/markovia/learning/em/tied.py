"""The M step of a component, some of whose parameters are tied.

Each tied parameter moves with the others held, as in ECM (Meng and Rubin, 1993). A fixed point has
a score of 0 in the working parameters, so it is a stationary point of the likelihood.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovia.core.domains import Covariance, Domain, Simplex
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.ties import Tied, Ties
from markovia.core.types import Bools, Floats
from markovia.emissions.base import Emissions
from markovia.regression import newton


def tied_m_step(component: Any, statistics: Statistics, frozen: Frozen, ties: Ties) -> Any:
    """`component.m_step`, under ties that it already obeys."""
    if not ties or statistics is None:
        return component.m_step(statistics, frozen)
    old, domains, new = component.parameters(), component._all_domains(), dict[str, Floats]()
    free = {name: domains[name].learnable(old[name]) & ~frozen.get(name, np.False_) for name in old}

    def holding(names: Iterable[str]) -> Any:
        held = {name: np.ones(old[name].shape, bool) for name in names}
        return component.m_step(statistics, {**frozen, **held})

    for system in component.newton_systems(statistics, frozen):
        if ties.keys() & system.names:
            new |= _newton_step(system, old, free, ties)
    if others := ties.keys() - new.keys():
        score = component.score(*statistics if isinstance(component, Emissions) else [statistics])
    for name in sorted(others):
        apart = holding(old.keys() - {name}).parameters()[name]
        gradient = score.get(name, 0 * apart) * free[name]
        weights = _curvatures(domains[name], old[name], apart - old[name], gradient)
        tied = Tied(domains[name], ties[name])
        new[name] = tied.pooled(apart, weights, free[name])
    return (holding(new) if old.keys() - new.keys() else component).with_parameters(new)


def _newton_step(
    system: newton.NewtonSystem, old: dict[str, Floats], free: dict[str, Bools], ties: Ties
) -> dict[str, Floats]:
    """The blocks of a system become one, in which each tie is one coefficient."""
    arrays = [old[name] for name in system.names]
    positions = dict(zip(system.names, newton.positions_in(*arrays), strict=True))
    firsts = [at.ravel()[ties[name]] if name in ties else at for name, at in positions.items()]
    first_of = np.concatenate(firsts, axis=None)
    gradient, information = np.zeros(len(first_of)), np.zeros((len(first_of),) * 2)
    places = first_of[system.positions]
    np.add.at(gradient, places, system.gradient)
    np.add.at(information, (places[..., None], places[:, None]), system.information)
    is_free = np.concatenate([free[name] for name in system.names], axis=None)
    steps = newton.step(information[None], gradient[None], is_free)[0, first_of]
    return {name: old[name] + steps[at] for name, at in positions.items()}


def _curvatures(domain: Domain, old: Floats, change: Floats, gradient: Floats) -> Floats:
    """The weights by which to pool the separate estimates: the slope over the way to each."""
    if isinstance(domain, Simplex):
        return np.asarray(np.vecdot(gradient, old))[..., None]
    if isinstance(domain, Covariance):
        ratios = np.linalg.solve(old, change)
        gains, lengths = (
            (gradient * change).sum(axis=(-2, -1)),
            (ratios * ratios.mT).sum(axis=(-2, -1)),
        )
        return np.asarray(np.abs(gains) / np.maximum(lengths, 1e-300))[..., None, None]
    return np.abs(np.divide(gradient, change, out=np.zeros(old.shape), where=change != 0))
