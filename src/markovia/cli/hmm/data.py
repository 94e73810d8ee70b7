"""The one place where the commands for HMMs read a model and its data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from markovia.cli.options import DEFAULT_READING, Reading

if TYPE_CHECKING:
    from markovia.core.labels import Labels
    from markovia.data.tables.layout import Expected
    from markovia.hmm.model import HMM
    from markovia.io.tables.reading import TableData

Unknown = Literal["error", "missing", "rare"]


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a saved model is to make of a file.

    Args:
        known_states: The column of states that are known; it may have gaps.
        unknown: Whether a symbol that the model lacks is an error (the default), missing, or
            rare, which charges it the model's rare probability.
    """

    known_states: str | None = None
    unknown: Unknown = "error"


DEFAULT_EVIDENCE = Evidence()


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
    file: str, reading: Reading, model: "HMM", saved: Mapping[str, Any], **roles: Any
) -> "TableData":
    """The data in a file, found by the names that the model and its file remember."""
    from markovia.data.tables.table import name_key
    from markovia.inference.encoding import columns_for, observed_among

    saved = {**reading_for(model, saved), "covariates": model.covariates}
    source = reading.read(file, saved, held_by(model.emissions, model.columns), **roles)
    data, count = source.data, model.emissions.n_columns
    kept = observed_among(model, range(width := data.values[:1].size))
    is_by_state = not model.columns and columns_for(model, lambda: data.columns or ())
    if len(kept) != count and not is_by_state:
        raise ValueError(
            f"the model observes {count} column(s), but {source.table.title} gives {width}; "
            "name them with --columns, or pass --wide if each row is a sequence"
        )
    if reading.columns and data.columns and model.columns:
        theirs, ours = (list(map(name_key, names)) for names in (data.columns, model.columns))
        # Other names stand for the model's columns in turn, unless that would swap two.
        in_turn = dict(zip(kept, ours, strict=True))
        if all(name == in_turn.get(at) or name not in ours for at, name in enumerate(theirs)):
            data.columns = model.columns if width == count else None
    return source


def reading_for(model: "HMM", saved: Mapping[str, Any]) -> dict[str, Any]:
    """What a model file says of reading, with just the columns that the model observes."""
    from markovia.inference.encoding import observed_among

    columns = DEFAULT_READING.layout({"columns": model.columns, **saved}).columns
    return {**saved, "columns": observed_among(model, columns), "left_out": model.left_out}


def final_state_named(typed: str | None, states: "Labels") -> Any:
    """The state that --final-state names, if it is given."""
    from markovia.cli.chain.inputs import named_states

    if typed is None:
        return None
    if len(named := named_states([typed], states)) > 1:
        raise ValueError("--final-state takes one state")
    return named[0]


def read_to_learn(
    file: str, reading: Reading, emissions: str | None, transitions: str | None, **roles: Any
) -> "TableData":
    """The data in a file, with the columns and covariates that the spellings name."""
    from markovia.emissions import registry
    from markovia.transitions.registry import named_covariates

    named = dict.fromkeys((*registry.named_covariates(emissions), *named_covariates(transitions)))
    implied = {"columns": registry.named_columns(emissions), "covariates": list(named)}
    source = reading.read(file, implied, _spelled_in(emissions), **roles)
    if source.table.fixed_layout and (reading.by or reading.sort_by or any(roles.values())):
        raise ValueError(
            f"{source.table.title} was read as a run of symbols, which has no columns to name; "
            "if it is a table, pass --separator"
        )
    values, names = source.data.values, source.layout.columns
    has_words = values.dtype.kind in "OU" and emissions is None
    if values[:1].size > 1 and (has_words or emissions == "categorical"):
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


def held_by(family: Any, columns: tuple[str, ...] | None) -> "Expected":
    """What each column of a family holds."""
    if not hasattr(family, "families"):
        symbols: Expected = getattr(getattr(family, "components", family), "symbols", "numbers")
        return symbols
    kinds: list[Any] = [
        held_by(part, None) for part in family.parts().values() for _ in range(part.n_columns)
    ]
    return dict(zip(columns or (), kinds, strict=False))


def _spelled_in(emissions: str | None) -> "Expected":
    from markovia.core.specification import split_outside_brackets as split

    if emissions is None:
        return None
    items = [split(item, "=") for item in split(emissions)]
    kinds: list[Any] = ["symbols" if "categorical" in i[-1].lower() else "numbers" for i in items]
    if len(items[0]) == 1:
        whole: Expected = kinds[0]
        return whole
    return {n: kind for item, kind in zip(items, kinds, strict=True) for n in split(item[0], "+")}


def covariate_values(given: str | None, model: "HMM", reading: Reading) -> dict[str, Any]:
    """What --covariates says of the future: a number for each, or a column of a file."""
    from pathlib import Path

    from markovia.cli.hmm.typed import assignments
    from markovia.data.covariates import position_of

    names = model.covariates
    if not names and given is not None:
        raise ValueError("--covariates has no use: this model follows none")
    if not names:
        return {}
    if given is not None and ("=" not in given or Path(given[:200]).is_file()):
        from markovia.io.tables.reading import read

        data = read(given, names, expect="numbers", **reading.form())
        return dict(zip(names, data.values.reshape(data.n_steps, -1).T, strict=True))
    typed = {} if given is None else assignments(given, "--covariates")
    return {names[position_of(name, names, "covariate")]: value for name, value in typed.items()}


def require_covariates(values: Mapping[str, Any], model: "HMM") -> None:
    """Refuse to look ahead without a value for each covariate."""
    if lacking := [name for name in model.covariates if name not in values]:
        raise ValueError(
            f"the model follows the covariate {lacking[0]!r}; give its coming values as "
            f"--covariates {lacking[0]}=NUMBER, or in a table as --covariates FILE"
        )
