"""The data of a fit, with the columns and covariates that its formulas and families name."""

from collections.abc import Sequence
from typing import Any

from markovia.core.notes import note
from markovia.core.types import Data
from markovia.data import Sequences, as_sequences
from markovia.data.conversion import names_of
from markovia.data.nesting import refuse_likely_rows
from markovia.data.sequences import by_row
from markovia.data.tables.table import matching
from markovia.data.time.steps import ROW
from markovia.emissions import registry as families
from markovia.emissions.discrete.categorical import Categorical
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.regression.formula import Formula
from markovia.regression.terms import is_formula
from markovia.transitions import registry as operators


def sequences_to_fit(
    data: Data, initial: HMM | None, family: Any, transitions: Any, start: Any
) -> Sequences:
    """Any form of data as `Sequences`. The other arguments are those of `fit`."""
    if isinstance(initial, HMM):
        return sequences_for(initial, data)
    columns = None if isinstance(data, Sequences) else families.named_columns(family) or None
    if families.lagged_names(family) and not columns:
        has_roles = isinstance(data, Sequences) and bool(data.covariates)
        covariates = named_covariates(family, transitions, start, names_of(data), has_roles)
    else:
        covariates = named_covariates(family, transitions, start)
    if operators.is_continuous(transitions):
        data = by_row(data) if isinstance(data, Sequences) else data
        sequences = by_row(as_sequences(data, columns, covariates, step=ROW))
    else:
        sequences = as_sequences(data, columns, covariates)
    name = getattr(data, "name", None)
    if isinstance(name, str) and name and sequences.columns is None:  # A series of some table.
        sequences = sequences.replace(columns=name)
    # With no model to say how many columns there are, whole numbers may be rows as well.
    if isinstance(data, list | tuple) and not is_categorical(family):
        refuse_likely_rows(data, sequences.values, sequences.lengths, whole_too=True)
    return sequences


def named_covariates(
    family: Any,
    transitions: Any,
    start: Any,
    columns: Sequence[str] = (),
    are_observed: bool = False,
) -> list[str]:
    """The covariates that the arguments of `fit` name.

    One of the data's `columns` that a family reads only by its lags is not among them, if those
    columns `are_observed`, or if no other column would be left to observe.

    >>> named_covariates("poisson ~ dose + lag(y)", "~ wind", "~ sex", ["dose", "y", "wind", "sex"])
    ['dose', 'wind', 'sex']
    """
    others = (
        [*operators.named_covariates(transitions), *Formula(start).covariates]
        if is_formula(start)
        else operators.named_covariates(transitions)
    )
    names = list(dict.fromkeys((*families.named_covariates(family), *others)))
    taken = {at for name in names for at in matching(name, columns)}
    lagged = [name for name in families.lagged_names(family) if matching(name, columns)]
    if not (are_observed or 0 < len(columns) == len(taken)):
        for name in lagged[:1]:
            note(
                f"{name!r} is taken for a covariate, and the columns that no formula names are "
                f"observed; to observe it instead, write '{name} = {family}'"
            )
        return names
    if len(lagged) > 1 and not are_observed:
        raise ValueError(
            f"the formulas read every column, and {' or '.join(map(repr, lagged))} could be the "
            f"observed one; name it, as in '{lagged[0]} = {family}'"
        )
    return [name for name in names if name not in lagged]


def is_categorical(emissions: Any) -> bool:
    name = emissions.partition("~")[0] if isinstance(emissions, str) else ""
    return emissions is Categorical or name.strip().lower() == "categorical"
