"""Any form of data as `Sequences`, with the columns and covariates that a model needs."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from markovia.core.errors import listing
from markovia.core.notes import on_command_line, option
from markovia.core.types import Data
from markovia.data.arrays import as_array
from markovia.data.covariates import position_of
from markovia.data.levels import keyed, levels_of
from markovia.data.nesting import gather, own_times, table_names
from markovia.data.sequences import ChunkedData, Sequences, from_fields, with_default_step
from markovia.data.tables.table import matching


def as_sequences(
    data: Data,
    columns: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    *,
    may_be_rows: bool = True,
    step: str | None = None,
) -> Sequences:
    """Read `data` by the library's conventions.

    An array, a flat list or a table is one sequence. A list of lists, arrays or tables is several.
    `columns`, `covariates` and `step` are a model's; the names pick a table's columns. Unless
    `may_be_rows` is false, a list of lists that looks like the rows of one sequence is refused.
    """
    if type(data) is np.ndarray:
        return Sequences(data)
    if isinstance(data, Sequences):
        sequences = reduce(_with_covariate, covariates, with_default_step(data, step))
        if columns is None or sequences.columns in (None, tuple(columns)):
            return sequences
        return _with_columns(sequences, columns)
    if isinstance(data, ChunkedData):
        raise ValueError(
            "this needs data in memory; a scan can be fitted, scored by an HMM, "
            "or written out by its decode"
        )
    fields = gather(data, columns, covariates, may_be_rows)
    if "times" not in fields and (times := own_times(data, None, fields.get("columns"))):
        fields = fields or {
            "values": as_array(data),
            "levels": keyed("columns", {None: levels_of(data)}),
        }
        fields["times"] = times
        fields |= {"index": data.index} if hasattr(data, "iloc") else {}
    return from_fields(fields | {"default_step": step}) if fields else Sequences(data)


def names_of(data: Data) -> Sequence[str]:
    """The column names of `Sequences`, of a table, or of the first of several tables."""
    return data.columns or () if isinstance(data, Sequences) else table_names(data)


def columns_at(data: Sequences, positions: Sequence[int]) -> Sequences:
    """The same data with only these of its several columns. One gives (steps,) values."""
    values = data.values.take(positions if len(positions) > 1 else positions[0], axis=1)
    columns = data.columns and [data.columns[at] for at in positions]
    return data.replace(values=values, columns=columns)


def _with_covariate(data: Sequences, name: str) -> Sequences:
    """The data with this covariate, if it has it under a similar name or among its columns."""
    if name in data.covariates:
        return data
    covariates, levels, columns = dict(data.covariates), dict(data.levels), data.columns or ()
    if len(positions := matching(name, known := list(covariates))) == 1:
        own = levels.pop(("covariates", known[positions[0]]), None)
        covariates[name] = covariates.pop(known[positions[0]])
    elif len(columns) > 1 and len(positions := matching(name, columns)) == 1:
        own = levels.pop(("columns", columns[positions[0]]), None)
        covariates[name] = data.values[:, positions[0]]
        data = columns_at(data, [at for at in range(len(columns)) if at not in positions])
    else:
        return data
    return data.replace(covariates=covariates, levels=levels | keyed("covariates", {name: own}))


def _with_columns(data: Sequences, columns: Sequence[str]) -> Sequences:
    """The data with the model's columns, in the model's order."""
    assert data.columns is not None
    if len(columns) == len(data.columns) == 1:  # One column was chosen on purpose, by any name.
        return data
    matches = [matching(name, data.columns) for name in columns]
    for name, positions in zip(columns, matches, strict=True):
        if len(positions) != 1:
            known = listing(data.columns)
            raise ValueError(f"the model needs the column {name!r}, but the data has {known}")
    return columns_at(data, [positions[0] for positions in matches]).replace(columns=columns)


def chosen_covariates(
    data: Sequences, names: Iterable[str], needed_by: str, *, slopes: bool = True
) -> list[str]:
    """The data's own names for these covariates, or all that it has.

    `slopes` says that each gets one, which has no meaning for the codes of three or more levels.
    """
    if not (known := list(data.covariates)):
        where = "" if on_command_line.get() else " of Sequences, from_table or read"
        see = f"see {option('covariates')}{where}"
        raise ValueError(f"{needed_by} needs covariates, and the data has none; {see}")
    chosen = [known[position_of(name, known, "covariate")] for name in names] or known
    for name in chosen if slopes else ():
        own = data.levels.get(("covariates", name))
        if data.covariates[name].dtype == object or (own and len(own.labels) > 2):
            raise ValueError(
                f"the covariate {name!r} is categorical, and {needed_by} would give its levels one "
                f"slope: use a formula such as '~ {name}', or numbers if a slope is meant"
            )
    return chosen
