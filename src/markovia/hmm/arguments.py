"""Checks that the arguments of `HMM` agree with one another."""

from collections.abc import Iterable

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.labels import Labels
from markovia.core.types import Label
from markovia.emissions.base import Emissions
from markovia.emissions.log_densities import LogDensities


def matched(
    emissions: Emissions,
    n_states: int,
    states: Iterable[Label] | None,
    columns: Iterable[str] | None,
) -> tuple[Emissions, Labels, tuple[str, ...] | None]:
    """The emissions in the order of the states, with the names of the states and the columns."""
    if not isinstance(emissions, Emissions):
        raise ValueError(
            "emissions must be a family, such as Categorical(probabilities) or Poisson(rates), "
            f"not {type(emissions).__name__}"
        )
    if n_states != emissions.n_states:
        raise ValueError(
            f"the transitions have {n_states} states, but the emissions have {emissions.n_states}"
        )
    columns = emissions.columns if columns is None else columns
    if columns is not None:
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
        if len(columns) != emissions.n_columns:
            raise ValueError(
                f"{len(columns)} columns are named, but the model has {emissions.n_columns}"
            )
    rows = emissions.row_names or ()
    if states is None and rows and all(isinstance(name, str) for name in rows):
        states = rows
    labels = Labels.of(states, n_states, "state")
    if rows and rows != labels and set(rows) == set(labels):
        emissions = emissions.reordered(np.array([rows.index(state) for state in labels]))
    # `reordered` gives the default names, which must not undo the order that it chose.
    if isinstance(emissions, LogDensities) and columns and not labels.are_positions:
        emissions = emissions.matched(labels, columns)
    return emissions, labels, columns


def left_out_positions(left_out: Iterable[int], n_observed: int) -> tuple[int, ...] | None:
    """`left_out`, checked and sorted. None if it is empty."""
    if not isinstance(left_out, Iterable):
        raise ValueError(f"left_out takes a list of column positions, not {left_out!r}")
    listed = list(left_out)
    last = n_observed + len(listed) - 1
    positions = {whole_number(at, "a position in left_out", 0, last) for at in listed}
    if len(positions) < len(listed):
        raise ValueError("left_out names a column twice")
    return tuple(sorted(positions)) or None
