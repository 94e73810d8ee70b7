"""`Summary`: a fit's parameters with their uncertainty, and what each of its states is like."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.display import Table
from markovia.core.frames import data_frame
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.data.tables.table import flat_columns
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import Source
from markovia.learning.initialisation.outliers import is_sampled_whole, worst_explained
from markovia.learning.uncertainty import Uncertainty
from markovia.transitions.matrix import ConstantMatrix

MAX_CELLS = 1 << 22
"""Rows times states, from which the states' means and variances are found."""


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Uncertainty):
    """What `Fit.summary` returns: an `Uncertainty`, with a description of each state.

    >>> import markovia as mk
    >>> summary = mk.fit([1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3, 2, "poisson").summary()
    >>> summary.states_frame()[["share", "mean"]].round(1).to_numpy().tolist()
    [[0.5, 1.0], [0.5, 10.0]]
    """

    states: dict[str, Floats]
    """(states,) each one's share of the steps and expected sojourn time; and the mean and the
    standard deviation of the observations, weighted by its posterior probability."""
    _heading: str
    _ending: str

    def states_frame(self) -> Any:
        """`states` as a pandas frame."""
        return data_frame(self.states, {"state": list(self.model.states)})

    def _sections(self) -> list[str | Table]:
        cells = np.column_stack(list(self.states.values()))
        states = Table("", self.model.states, list(self.states), cells, "state", whole=True)
        return [self._heading, states, *super()._sections(), self._ending]


def state_descriptions(model: HMM, source: Source) -> dict[str, Floats]:
    """The `states` of a `Summary`."""
    sampled, data = _sampled(model, source)
    occupancy = source.e_step(model).emissions[1]
    if data.n_steps == data.n_sequences:
        exits = np.full(model.n_states, np.nan)
    elif model.operator.is_continuous:
        exits = np.abs(model.chain_at().rates.diagonal())
    elif isinstance(model.operator, ConstantMatrix):
        exits = 1 - model.transitions.diagonal()
    else:  # The transitions vary, or have memory, so they are averaged over the data.
        counts = sampled.expected_transitions(data)
        exits = 1 - counts.diagonal() / np.maximum(counts.sum(axis=1), 1e-300)
    with np.errstate(divide="ignore"):
        columns = {"share": occupancy / occupancy.sum(), "sojourn": 1 / exits}
    means, variances = _moments(sampled, data)
    moments = {"mean": means, "deviation": np.sqrt(variances)}
    moments = {name: x if x.shape[1] > 1 else x[:, 0] for name, x in moments.items()}
    columns |= flat_columns(moments, model.n_states, model.columns)
    return {name: values for name, values in columns.items() if not np.isnan(values).all()}


def state_moments(model: HMM, source: Source) -> Floats:
    """(2, states, columns) the mean and the variance of each state's observations."""
    return _moments(*_sampled(model, source))


def _sampled(model: HMM, source: Source) -> tuple[HMM, Sequences]:
    data, steps = source.covering_sample(), MAX_CELLS // model.n_states
    if data.n_steps <= steps and is_sampled_whole(source):
        return model, data
    outliers = worst_explained(source, model)
    data = source.sample(steps, np.random.default_rng(0), including=outliers) or data
    # A slice from the middle of a sequence may begin in any state.
    return model.replace(start=np.full(model.n_states, 1 / model.n_states)), data


def _moments(model: HMM, data: Sequences) -> Floats:
    encoded = EncodedData(model, data)
    weights = engine.posterior(encoded.trellis(model))
    if data.weights is not None:
        weights *= np.repeat(data.weights, encoded.data.lengths)[:, None]
    return model.emissions.mean_and_variance(encoded.values_at(np.arange(len(weights))), weights)
