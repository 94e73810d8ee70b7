"""The input of a picture: a model or a fit, its data in the order of the steps, and one column."""

from functools import cached_property
from typing import Any, cast

import numpy as np

from markovia.chain import likelihood
from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.higher_order import HigherOrderChain
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.data.arrays import as_numbers
from markovia.data.tables.table import matching
from markovia.data.timing import step_numbers
from markovia.emissions.base import Emissions
from markovia.emissions.composite.independent import Independent
from markovia.emissions.observations import wrong_shape
from markovia.emissions.regression.glm import GLM
from markovia.hmm.model import HMM
from markovia.inference.encoding import ErrorLocation, sequences_for
from markovia.plot.style import label

SHORT_GAP = 5
"""Up to so many absent steps in a row are lost readings, and more are an outage."""


def model_and_data(result: Any, data: Data = None) -> tuple[Any, Data]:
    """A model and its data, if any, from a model, a fit, a selection or an estimator."""
    result = getattr(result, "best", result)
    model = getattr(result, "model", None) or getattr(result, "model_", result)
    if not isinstance(model, HMM | MarkovChain | HigherOrderChain | ContinuousChain):
        raise ValueError(f"expected an HMM, a chain or a fit of one, not a {type(model).__name__}")
    return model, getattr(getattr(result, "_source", None), "data", None) if data is None else data


class DataView:
    """A model with its data, or with one `sequence` of it, by name or else by number."""

    def __init__(self, result: Any, data: Data, sequence: Any = None, x: Any = None) -> None:
        self.model, data = model_and_data(result, data)
        if data is None:
            raise ValueError("this picture shows data: pass it after the model")
        if isinstance(self.model, ContinuousChain):
            raise ValueError("a chain in continuous time has no steps, so it is drawn without data")
        self.is_hidden = isinstance(self.model, HMM)
        if self.is_hidden:
            whole = sequences_for(self.model, data)
        else:
            whole = as_sequences(data, step=getattr(self.model, "step", None))
        if x is not None and np.shape(x) != (whole.n_steps,):
            raise ValueError(f"x needs a value for each of the {whole.n_steps:,} rows of the data")
        self.x_name = str(getattr(x, "name", None) or "")
        self.x = None if x is None else whole.from_source_order(np.asarray(x))
        self.data, self.title_suffix = whole.replace(source_rows=None), ""
        names = range(whole.n_sequences) if whole.names is None else whole.names
        self.sequence_names = Labels(names)
        if sequence is not None:
            self.keep_sequence(self.sequence_names.position(sequence, "sequence"))

    def keep_sequence(self, index: int) -> None:
        """Leave out all the sequences but one."""
        if self.data.n_sequences > 1:
            start, stop = self.data.offsets[index : index + 2]
            self.data = self.data.slice(start, stop)
            self.x = None if self.x is None else self.x[start:stop]
            self.title_suffix = f", sequence {label(self.sequence_names[index])}"
            self.sequence_names = Labels([self.sequence_names[index]])

    @property
    def hmm(self) -> HMM:
        if not self.is_hidden:
            raise ValueError("this picture is of a hidden Markov model, and a chain hides nothing")
        return cast(HMM, self.model)

    @cached_property
    def steps(self) -> Ints:
        """(rows,) the number of each row's step, with the absent steps counted."""
        return step_numbers(self.data)

    @cached_property
    def path(self) -> Ints:
        """(steps,) the Viterbi path, as positions; of a chain, the observed states, or -1."""
        if self.is_hidden:
            return self.hmm.decode(self.data).indices
        with ErrorLocation(self.data):
            return likelihood.encoded(self.data, self.model.states)

    @cached_property
    def columns(self) -> "list[Column]":
        names = column_names(self.hmm, self.data)
        if self.data.values[:1].size < len(names):
            raise wrong_shape(self.data.values, len(names))
        return [Column(self.hmm.emissions, at, name, self.data) for at, name in enumerate(names)]

    def column(self, wanted: Any) -> "Column":
        """By name, or by number if the columns have no names. None is the first."""
        names = [column.name for column in self.columns]
        if matches := [0] if wanted is None else matching(str(wanted), names):
            return self.columns[matches[0]]
        if isinstance(wanted, int) and 0 <= wanted < len(names):
            return self.columns[wanted]
        raise UnknownNameError("column", wanted, names)


def column_names(model: HMM, data: Sequences | None) -> list[str]:
    count = model.emissions.n_columns
    unnamed = [f"column {at}" for at in range(count)] if count > 1 else ["value"]
    return list(map(str, model.columns or (data and data.columns) or unnamed))


def family_of(family: Emissions, at: int) -> Emissions:
    """The part of a family that observes one column."""
    if isinstance(family, Independent):
        for part in family.parts().values():
            if at < part.n_columns:
                return family_of(part, at)
            at -= part.n_columns
    return family


class Column:
    """One observed column, with the family that models it."""

    def __init__(self, emissions: Emissions, at: int, name: str, data: Sequences) -> None:
        self.at, self.name, self.is_angle = at, name, at in emissions.angles
        self.family = family_of(emissions, at)
        self.raw: Array = data.values.reshape(data.n_steps, -1)[:, at]
        self.symbols = self.family.symbols

    @cached_property
    def values(self) -> Floats:
        """(steps,) numbers, or the positions of symbols; NaN where missing."""
        if self.symbols is not None:
            plain = self.family.response.plain if isinstance(self.family, GLM) else self.family
            return np.asarray(plain.encode(Sequences(self.raw))[:, 0])
        values = as_numbers(self.raw)
        values = np.where(np.isinf(values), np.nan, values)
        return np.asarray(np.angle(np.exp(1j * values)) if self.is_angle else values)
