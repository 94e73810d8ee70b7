"""A table with the hidden state of each row beside it."""

from typing import Any

from markovia.core.errors import UnknownNameError
from markovia.core.types import Data
from markovia.data import Sequences
from markovia.data.arrays import is_table
from markovia.data.results import frame_with_data
from markovia.data.tables.table import flat_columns
from markovia.hmm import decoding, evaluation
from markovia.inference.encoding import sequences_for
from markovia.inference.model import Model

METHODS = ("viterbi", "posterior", "filter")


def annotated(model: Model, table: Data, by: Any, sort_by: Any, method: str, unknown: str) -> Any:
    """The arguments are those of `HMM.annotate`."""
    if method not in METHODS:
        raise UnknownNameError("method", method, METHODS)
    data = table
    if by is not None or sort_by is not None:
        roles: dict[str, Any] = {"covariates": model.covariates, "expect": "symbols"}
        data = Sequences.from_table(table, model.columns, by, sort_by, **roles)
    data = sequences_for(model, data)
    probabilities = evaluation.state_probabilities(model, data, unknown, method != "filter")
    if method == "filter":
        states = model.states.take(probabilities.argmax(axis=1))
    else:
        decode = decoding.viterbi if method == "viterbi" else decoding.posterior_viterbi
        states = decode(model, data, unknown).states
    if is_table(table):
        from markovia.data.tables.frames import attach

        return attach(table, state=states, p=probabilities, labels=model.states)
    added = flat_columns({"state": states, "p": probabilities}, data.n_steps, model.states)
    return frame_with_data(data, added, getattr(table, "name", None) or "value")
