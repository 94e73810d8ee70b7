"""Results by step, as pandas frames with the labels of the user's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.core.frames import data_frame
from markovia.core.types import Array
from markovia.data.sequences import Sequences
from markovia.data.tables.table import unused_names
from markovia.data.time.future import in_zone


def frame_by_step(data: Sequences, columns: Mapping[str, Array]) -> Any:
    """Columns in the order of the user's rows, under their own index if they had one.

    Otherwise the index is of the times, or the steps, within any sequences.
    """
    if data.index is not None and len(data.index) == data.n_steps:
        return data_frame(columns, data.index)
    sequence_of, levels = np.arange(data.n_sequences).repeat(data.lengths), dict[str, Any]()
    if data.n_sequences > 1:
        levels["sequence"] = sequence_of if data.names is None else data.names[sequence_of]
    if data.times is None:
        levels["step"] = np.arange(data.n_steps) - data.offsets[sequence_of]
    else:
        levels["time"] = in_zone(data.times, data.time_zone)
    return data_frame(columns, {name: data.to_source_order(x) for name, x in levels.items()})


def frame_with_data(data: Sequences, columns: Mapping[str, Array], name: Any = "value") -> Any:
    """`frame_by_step`, after the observations and covariates. `name` is for a lone unnamed one."""
    values = data.values.reshape(data.n_steps, -1).T
    names = data.columns or ([name] if len(values) == 1 else range(len(values)))
    given = dict(zip(map(str, names), values, strict=True)) | dict(data.covariates)
    given = {name: data.to_source_order(column) for name, column in given.items()}
    return frame_by_step(data, given | unused_names(columns, given))
