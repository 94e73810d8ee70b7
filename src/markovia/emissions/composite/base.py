"""What the families that are built from others share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from markovia.core.parameters import Frozen, within
from markovia.core.priors import Dirichlet, PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Diagnosis, Emissions
from markovia.regression.newton import NewtonSystem


class Composite(Emissions):
    """A family with parts. Its statistics are a dict of their `sufficient_statistics`, by label."""

    _parts: dict[str, Emissions]

    def parts(self) -> Mapping[str, Emissions]:
        return self._parts

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {}

    def m_step(self, summary: Statistics, frozen: Frozen) -> Self:
        if summary is None:
            return self
        parts = {
            label: part.m_step(summary[0][label], within(label, frozen))
            for label, part in self.parts().items()
        }
        return super().m_step(summary, frozen)._rebuilt({}, parts)

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        """That of the parts, but for any that saw no data."""
        return {
            f"{label}.{name}": gradient
            for label, part in self.parts().items()
            if statistics[label] is not None
            for name, gradient in part.score(*statistics[label]).items()
        }

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[NewtonSystem]:
        return [
            system._replace(names=tuple(f"{label}.{name}" for name in system.names))
            for label, part in self.parts().items()
            if (inner := statistics[0][label]) is not None
            for system in part.newton_systems(inner, within(label, frozen))
        ]

    def separated(self, summary: Statistics) -> Bools:
        separated = np.zeros(self.n_states, bool)
        for label, part in self.parts().items():
            if (inner := summary[0][label]) is not None:
                separated |= part.separated(inner).reshape(self.n_states, -1).any(axis=1)
        return separated

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        collapsed, notes = np.zeros(self.n_states, bool), []
        for label, part in self.parts().items():
            if statistics[label] is not None:
                diagnosis = part.diagnose(*statistics[label])
                collapsed |= diagnosis.collapsed.reshape(self.n_states, -1).any(axis=1)
                notes += [f"{label}: {note}" for note in diagnosis.notes]
        return Diagnosis(collapsed, tuple(notes))


@dataclass(frozen=True)
class CompositePrior(PseudoCountPrior):
    """Independent priors on the parts of a `Composite`, by label, and on its own probabilities."""

    parts: Mapping[str, PseudoCountPrior]
    dirichlets: Sequence[Dirichlet] = ()

    def by_state(self, owner: Composite) -> Floats:
        terms = [self.parts[label].by_state(part) for label, part in owner.parts().items()]
        terms += [prior.by_state(owner) for prior in self.dirichlets]
        return np.asarray(np.hstack([term.reshape(owner.n_states, -1) for term in terms]).sum(1))

    def statistics(self, owner: Composite) -> Statistics:
        sums = {label: self.parts[label].statistics(part) for label, part in owner.parts().items()}
        sums |= {prior.name: prior.counts for prior in self.dirichlets}
        return sums, sum(prior.counts.sum(axis=1) for prior in self.dirichlets)

    def collapsed(self, owner: Composite, summary: Statistics) -> Any:
        collapsed = np.zeros(owner.n_states, bool)
        for label, part in owner.parts().items():
            if (inner := summary[0][label]) is not None:
                flags = np.broadcast_to(self.parts[label].collapsed(part, inner), part.n_states)
                collapsed |= flags.reshape(owner.n_states, -1).any(axis=1)
        return collapsed


class SinglePartComposite(Composite):
    """A composite with one part, whose columns, covariates and encoding it shares."""

    _inner: Emissions

    def _wrap(self, inner: Any, name: str) -> None:
        if not isinstance(inner, Emissions):
            raise ValueError(f"{name} must be a family, such as Poisson(rates), not {inner!r:.60}")
        if inner.lags:
            raise ValueError(
                f"a {type(self).__name__} cannot hold an autoregression, or any family with lags, "
                "which would come from outside it; give the model more states instead"
            )
        inherited = "n_columns", "width", "covariates", "columns", "angles", "discrete"
        self._set(**{key: getattr(inner, key) for key in inherited})
        self._set(**{name: inner}, _inner=inner, _parts={name: inner})

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        return self._inner.encode(data, unknown)

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        return self._inner.integer_codes(data, unknown)

    def missing_rows(self, values: Floats) -> Any:
        return self._inner.missing_rows(values)

    def features(self, values: Floats) -> Floats:
        return self._inner.features(values)
