"""Loading an HMM, and reading the data for it or for a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from markovia.cli.options import DEFAULT_READ_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from markovia.core.labels import Labels
    from markovia.hmm.model import HMM
    from markovia.io.tables.reading import TableData

Unknown = Literal["error", "missing", "rare"]


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """How inference treats known states and unknown symbols.

    Args:
        known_states: The column of known states; it may have gaps.
        unknown: Whether a symbol that the model lacks is an error (the default), missing, or
            rare, which gives it the model's probability of a rare symbol.
    """

    known_states: str | None = None
    unknown: Unknown = "error"


DEFAULT_INFERENCE = InferenceOptions()


def load_hmm(path: str) -> tuple["HMM", dict[str, Any]]:
    """A saved HMM, and how its data is read."""
    from markovia.hmm.model import HMM
    from markovia.saving.models import load_with_reading

    model, saved = load_with_reading(path)
    if not isinstance(model, HMM):
        kind = type(model).__name__
        command = {"Tagger": "tag", "Segmenter": "segment"}.get(kind, "chain" * ("Chain" in kind))
        hint = f"; see markovia {command} --help" if command else ""
        raise ValueError(f"{path} holds a {kind}, not an HMM{hint}")
    return model, saved


def read_for_model(
    file: str, reading: ReadOptions, model: "HMM", saved: Mapping[str, Any], **roles: Any
) -> "TableData":
    """The data in a file, in the columns that the model and its saved settings name."""
    from markovia.data.tables.table import name_key
    from markovia.inference.encoding import model_columns, observed_columns

    saved = {**read_settings(model, saved), "covariates": model.covariates}
    source = reading.read(file, saved, value_kinds(model.emissions, model.columns), **roles)
    data, count = source.data, model.emissions.n_columns
    observed = observed_columns(model, range(width := data.values[:1].size))
    is_by_state = not model.columns and model_columns(model, lambda: data.columns or ())
    if len(observed) != count and not is_by_state:
        raise ValueError(
            f"the model observes {count} column(s), but {source.table.title} gives {width}; "
            "name them with --columns, or pass --wide if each row is a sequence"
        )
    if reading.columns and data.columns and model.columns:
        in_file, in_model = (list(map(name_key, names)) for names in (data.columns, model.columns))
        # Other names stand for the model's columns by position, unless that would swap two.
        expected = dict(zip(observed, in_model, strict=True))
        if all(name == expected.get(at) or name not in in_model for at, name in enumerate(in_file)):
            renamed = data.replace(columns=model.columns if width == count else None)
            return replace(source, data=renamed)
    return source


def read_settings(model: "HMM", saved: Mapping[str, Any]) -> dict[str, Any]:
    """A model file's settings for reading, with only the columns that the model observes."""
    from markovia.inference.encoding import observed_columns

    columns = DEFAULT_READ_OPTIONS.layout({"columns": model.columns, **saved}).columns
    return {**saved, "columns": observed_columns(model, columns), "left_out": model.left_out}


def parse_final_state(text: str | None, states: "Labels") -> Any:
    """The state that --final-state names, if it is given."""
    from markovia.cli.chain.inputs import parse_states

    if text is None:
        return None
    if len(named := parse_states([text], states)) > 1:
        raise ValueError("--final-state takes one state")
    return named[0]


def read_for_fit(
    file: str, reading: ReadOptions, emissions: str | None, transitions: str | None, **roles: Any
) -> "TableData":
    """The data in a file, with the columns and covariates that the specifications name."""
    from markovia.emissions import registry
    from markovia.transitions.registry import named_covariates

    named = dict.fromkeys((*registry.named_covariates(emissions), *named_covariates(transitions)))
    implied = {"columns": registry.named_columns(emissions), "covariates": list(named)}
    source = reading.read(file, implied, _specified_kinds(emissions), **roles)
    if source.table.fixed_layout and (reading.by or reading.sort_by or any(roles.values())):
        raise ValueError(
            f"{source.table.title} was read as a run of symbols, which has no columns to name; "
            "if it is a table, pass --separator"
        )
    values, names = source.data.values, source.layout.columns
    has_text = values.dtype.kind in "OU" and emissions is None
    if values[:1].size > 1 and (has_text or emissions == "categorical"):
        first, second, *_ = names or source.table.names
        kinds = [
            "categorical" if any(isinstance(cell, str) for cell in cells) else "gaussian"
            for cells in values[:100].T
        ]
        raise ValueError(
            f"{source.table.title} gives {values.shape[1]} columns, with symbols among them: "
            "choose with --columns, pass --wide if each row is a sequence, or give each a family, "
            f'as in --emissions "{first}={kinds[0]}, {second}={kinds[1]}"'
        )
    return source


def value_kinds(family: Any, columns: tuple[str, ...] | None) -> Any:
    """Whether each column of a family holds numbers or symbols."""
    if not hasattr(family, "families"):
        return getattr(getattr(family, "components", family), "symbols", "numbers")
    kinds = [
        value_kinds(part, None) for part in family.parts().values() for _ in range(part.n_columns)
    ]
    return dict(zip(columns or (), kinds, strict=False))


def _specified_kinds(emissions: str | None) -> Any:
    """Whether each column holds numbers or symbols, from the text of --emissions."""
    from markovia.core.specification import split_outside_brackets as split

    if emissions is None:
        return None
    items = [split(item, "=") for item in split(emissions)]
    kinds = ["symbols" if "categorical" in i[-1].lower() else "numbers" for i in items]
    if len(items[0]) == 1:
        return kinds[0]
    return {n: kind for item, kind in zip(items, kinds, strict=True) for n in split(item[0], "+")}


def parse_covariates(text: str | None, model: "HMM", reading: ReadOptions) -> dict[str, Any]:
    """Parse --covariates: name=number pairs, or a file. `resolve_covariates` checks the values."""
    from markovia.cli.hmm.parsing import parse_assignments
    from markovia.data.covariates import position_of

    if text is None:
        return {}
    if not (names := model.covariates):
        raise ValueError("--covariates has no use: this model has none")
    if "=" not in text or Path(text[:200]).is_file():
        from markovia.io.tables.reading import read

        data = read(text, names, expect="numbers", **reading.form())
        return dict(zip(names, data.values.reshape(data.n_steps, -1).T, strict=True))
    pairs = parse_assignments(text, "--covariates").items()
    return {names[position_of(name, names, "covariate")]: value for name, value in pairs}
