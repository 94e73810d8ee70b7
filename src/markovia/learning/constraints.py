"""The constraints that `shared`, `tied` and `fixed` put on a model's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, one_or_several
from markovia.core.domains import Covariance, Simplex
from markovia.core.errors import listing
from markovia.core.notes import option
from markovia.core.parameters import STATE, Frozen
from markovia.core.ties import Tied, Ties
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.hmm.model import HMM
from markovia.learning.entries import Axis, labelled_axes, selected


@dataclass(frozen=True)
class Constraints:
    """Fixed values and ties, by the name of the parameter."""

    fixed: Mapping[str, Floats] = field(default_factory=dict)
    """NaN where an entry is free."""
    ties: Ties = field(default_factory=dict)

    @classmethod
    def of(cls, model: HMM, shared: Any, tied: Any, fixed: Any) -> Self:
        """From the arguments of `fit`, for models of this shape."""
        if shared is tied is fixed is None:
            return cls()
        parameters, domains, axes = model.parameters(), model._all_domains(), labelled_axes(model)
        free = {name: domains[name].learnable(values) for name, values in parameters.items()}
        values = _fixed_values(model, fixed, free)
        free |= {name: free[name] & np.isnan(own) for name, own in values.items()}
        groups = [
            (name, group)
            for selector in one_or_several(shared)
            for name, mask in _free_entries(model, selector, free).items()
            for group in _across_states(mask, axes[name], isinstance(domains[name], Simplex))
        ]
        for selectors in _tied_lists(tied):
            groups += _tied_entries(model, selectors, free)
        ties: dict[str, Ints] = {}
        for name, group in groups:
            if len(group) > 1:
                firsts = ties.setdefault(name, _positions(parameters[name]))
                firsts[np.isin(firsts, firsts.flat[group])] = firsts.flat[group].min()
        for name, firsts in ties.items():
            _check_ties(name, Tied(domains[name], firsts), firsts, free[name])
        return cls(values, ties)

    def __bool__(self) -> bool:
        return bool(self.fixed or self.ties)

    @property
    def frozen(self) -> Frozen:
        return {name: ~np.isnan(values) for name, values in self.fixed.items()}

    def without_transitions(self) -> Self:
        """For a model whose transitions are of another kind."""
        return type(self)(*map(other_than_transitions, (self.fixed, self.ties)))

    def imposed(self, model: HMM) -> HMM:
        """The model with its fixed entries set, and each tie at its mean."""
        parameters, domains, changes = model.parameters(), model._all_domains(), {}
        for name in self.fixed.keys() | self.ties.keys():
            values, domain = parameters[name], domains[name]
            is_free = np.isnan(fixed := self.fixed.get(name, np.full(values.shape, np.nan)))
            values = domain.completed(np.where(is_free, values, fixed), is_free)
            if name in self.ties:
                values = Tied(domain, self.ties[name]).pooled(values, np.ones(()), is_free)
            changes[name] = values
        return model.with_parameters(changes) if changes else model

    def classes(self, model: HMM) -> Ints:
        """(states,) equal for two states that can swap places under every constraint."""
        classes = np.arange(model.n_states) * bool(self)
        axes = labelled_axes(model) if self else {}
        for state in range(1, model.n_states if self else 0):
            for other in np.unique(classes[:state]).tolist():
                order = np.arange(model.n_states)
                order[[state, other]] = other, state
                if self._is_unchanged_by(order, axes):
                    classes[state] = other
                    break
        return classes

    def _is_unchanged_by(self, order: Ints, axes: Mapping[str, list[Axis]]) -> bool:
        for name, values in self.fixed.items():
            if not np.array_equal(_reordered(values, axes[name], order), values, equal_nan=True):
                return False
        for name, firsts in self.ties.items():
            pairs = firsts * firsts.size + _reordered(firsts, axes[name], order)
            if len(np.unique(pairs)) > len(np.unique(firsts)):
                return False
        return True


def other_than_transitions(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in named.items() if not name.startswith("transitions.")}


def _tied_lists(tied: Any) -> list[list[Any]]:
    """A flat list is one tie."""
    items = one_or_several(tied)
    return (
        [items]
        if items and all(isinstance(item, str) for item in items)
        else [*map(one_or_several, items)]
    )


def _positions(values: Array) -> Ints:
    return np.arange(values.size).reshape(values.shape)


def _free_entries(model: HMM, selector: Any, free: Mapping[str, Bools]) -> dict[str, Bools]:
    masks = {name: mask & free[name] for name, mask in selected(model, selector).items()}
    if not (masks := {name: mask for name, mask in masks.items() if mask.any()}):
        raise ValueError(f"{selector!r} is not learned: it is fixed, forbidden or a reference")
    return masks


def _fixed_values(model: HMM, fixed: Any, free: Mapping[str, Bools]) -> dict[str, Floats]:
    if not isinstance(fixed, Mapping | None):
        raise ValueError(f"{option('fixed')} gives values by name, as in {{'means': 0}}")
    values, domains = dict[str, Floats](), model._all_domains()
    for selector, given in (fixed or {}).items():
        given, named = (
            numbers(given, f"the fixed {selector}", (0, 1, 2, 3, 4)),
            selected(model, selector),
        )
        if len({name.rpartition(".")[2] for name in named}) > 1:
            raise ValueError(f"{selector!r} covers {listing(named)}; give each its own fixed value")
        for name, mask in _free_entries(model, selector, free).items():
            own = values.setdefault(name, np.full(mask.shape, np.nan))
            if (count := np.count_nonzero(named[name])) == given.size:
                own[named[name]] = given.ravel()
                own[~free[name]] = np.nan
            elif given.size in (1, mask.sum()):
                own[mask] = given.ravel()
            else:
                raise ValueError(f"{selector!r} takes one value or {count}, not {given.size}")
    for name, own in values.items():
        domains[name].with_frozen(own, own, ~np.isnan(own))  # It refuses part of a matrix.
        if isinstance(domains[name], Simplex):
            totals, has_rest = np.nansum(own, axis=-1), (np.isnan(own) & free[name]).any(axis=-1)
            if ((totals > 1 + 1e-9) | (~has_rest & (totals < 1 - 1e-9))).any():
                raise ValueError(f"the fixed probabilities of {name} cannot be made to sum to 1")
    return values


def _across_states(mask: Bools, axes: list[Axis], is_distribution: bool) -> list[Ints]:
    """The positions of the entries of `mask` that differ in their states alone."""
    keys: Ints = np.zeros(mask.shape, int)
    n_states = min((len({label.split("/")[0] for label in a.labels}) for a in axes[:1]), default=1)
    for at, (axis, index) in enumerate(zip(axes, np.indices(mask.shape), strict=True)):
        if axis.kind != STATE or (is_distribution and at == mask.ndim - 1):
            keys = keys * len(axis.labels) + index
        elif not at:  # The components of a mixture stay apart.
            keys += index % (len(axis.labels) // n_states)
    return [np.flatnonzero(mask & (keys == key)) for key in np.unique(keys[mask])]


def _tied_entries(model: HMM, selectors: list[Any], free: Mapping[str, Bools]) -> list[Any]:
    """One selector ties all its entries. Several that have as many are tied entry by entry."""
    masks = [_free_entries(model, selector, free) for selector in selectors]
    if not masks or any(each.keys() != masks[0].keys() for each in masks):
        raise ValueError(f"a tie is among the entries of one parameter, unlike {selectors!r:.80}")
    groups: list[tuple[str, Ints]] = []
    for name in masks[0]:
        entries = [np.flatnonzero(each[name]) for each in masks]
        if len(set(map(len, entries))) > 1:
            raise ValueError(f"{selectors!r:.80} cannot be tied: they differ in their size")
        groups += [(name, group) for group in (np.transpose(entries) if masks[1:] else entries)]
    return groups


def _check_ties(name: str, tied: Tied, firsts: Ints, free: Bools) -> None:
    """Refuse ties that leave no simple set of values to maximise over."""
    if not isinstance(tied.domain, Simplex | Covariance):
        return
    is_matrix = isinstance(tied.domain, Covariance)
    size = firsts.shape[-1] ** (1 + is_matrix)
    blocks, is_tied, free = (a.reshape(-1, size) for a in (firsts // size, tied.is_tied, free))
    partners = np.where(is_tied, blocks, blocks.max(axis=1, where=is_tied, initial=0)[:, None])
    is_whole = (is_tied == free).all(axis=1) & (np.ptp(partners, axis=1) == 0)
    is_whole &= ((firsts.reshape(blocks.shape) % size == np.arange(size)) | ~is_tied).all(axis=1)
    is_single = (is_tied.sum(axis=1) == 1) & (free.sum(axis=1) > 1) & (not is_matrix)
    is_valid = is_whole & is_whole[partners[:, 0]] | is_single & is_single[partners[:, 0]]
    if (is_tied.any(axis=1) & ~is_valid).any():
        how = (
            "as whole matrices" if is_matrix else "as whole distributions, or by one entry of each"
        )
        raise ValueError(f"{name} can be tied only {how}")


def _reordered(values: Array, axes: list[Axis], order: Ints) -> Array:
    for at, axis in enumerate(axes):
        if axis.kind == STATE:
            values = values.take(
                np.arange(len(axis.labels)).reshape(len(order), -1)[order].ravel(), at
            )
    return values
