"""Parsers for the values of options: states, covariates, priors, symbols and parameters."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

import markovia as mk
from markovia.chain.journeys import state_or_transition
from markovia.chain.states import per_state, start_vector
from markovia.cli.options import ReadOptions
from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.specification import split_outside_brackets
from markovia.core.types import Array, Bools, Floats
from markovia.data.covariates import position_of
from markovia.data.tables.layout import Layout
from markovia.data.tables.notation import TRUTH, Notation, amounts_in, number
from markovia.io.tables.reading import TableData, read_table_data

_PRIOR_PARTS = ("start", "transitions", "emissions")


def parse_states(words: list[str], states: Labels) -> list[Any]:
    """The states that were typed, singly or with commas between them."""
    by_text = {str(state): state for state in states}
    parts = [part for word in words for part in ([word] if word in by_text else word.split(","))]
    for part in parts:
        if part not in by_text and part.strip() not in by_text:
            raise UnknownNameError("state", part, by_text)
    return [by_text[part if part in by_text else part.strip()] for part in parts]


def parse_amount(text: str, option: str) -> float:
    """A decimal, a percentage or a fraction."""
    if (value := _amount(text)) is None:
        raise ValueError(f"{option} takes a number, such as 0.25, 25% or 1/4, not {text!r}")
    return value


def _amount(text: str) -> float | None:
    value = float(amounts_in([text.strip()], Notation("."))[0][0])
    return value if any(map(str.isdigit, text)) and np.isfinite(value) else None


def parse_amounts(text: str, states: Labels, option: str, has_transitions: bool = False) -> Any:
    """(states,) from a state, or from a number for every state; or a dict, from a=30,b=70."""
    if text in map(str, states) or not ("," in text or "=" in text):
        return start_vector(parse_states([text], states)[0], states)
    names, _, words = zip(*(part.rpartition("=") for part in text.split(",")), strict=True)
    amounts = list(map(_amount, words))
    if None in amounts or any(names) != all(names):
        raise ValueError(f"{option} takes a state, or numbers as in a=0.3,b=0.7, not {text!r}")
    if not any(names):
        return per_state(amounts, states, option)
    if has_transitions:
        named = [state_or_transition(name.strip(), states) for name in names]
    else:
        named = parse_states(list(names), states)
    if len(set(named)) < len(named):
        raise ValueError(f"{option} names a state twice")
    return dict(zip(named, amounts, strict=True))


def parse_start(text: str | None, states: Labels) -> Floats | None:
    """A distribution, which may be in per cent."""
    if text is None:
        return None
    vector = per_state(parse_amounts(text, states, "--start"), states, "--start")
    return start_vector(vector / 100 if np.isclose(vector.sum(), 100, 1e-3) else vector, states)


def parse_final_state(text: str | None, states: Labels) -> Any:
    """The state that --final-state names, if it is given."""
    if text is None:
        return None
    if len(named := parse_states([text], states)) > 1:
        raise ValueError("--final-state takes one state")
    return named[0]


def parse_n_states(text: str) -> tuple[list[int], list[str] | None]:
    """The numbers of states to try, and their names if those were given.

    >>> parse_n_states("2-4,8"), parse_n_states("calm, busy")
    (([2, 3, 4, 8], None), ([2], ['calm', 'busy']))
    """
    from markovia.learning.specification import MAX_STATES

    parts = [part.strip() for part in text.split(",")]
    ranges = [re.fullmatch(r"(\d{1,18})(?:\s*(?:-|:|\.\.)\s*(\d{1,18}))?", part) for part in parts]
    if len(parts) > 1 and all(parts) and not all(ranges):
        return [len(parts)], parts
    counts: list[int] = []
    for ends in ranges:
        if not ends or int(ends[1]) > int(ends[2] or ends[1]):
            raise ValueError(
                f"--states takes a number, a range such as 2-5 or names such as a,b, not {text!r}"
            )
        low, high = (whole_number(int(n), "--states", 1, MAX_STATES) for n in ends.groups(ends[1]))
        counts += range(low, high + 1)
    return sorted(set(counts)), None


def parse_quantiles(text: str) -> list[Any]:
    levels = [number(word.strip()) for word in text.split(",")]
    if not all(level and 0 < level < 1 for level in levels):
        raise ValueError(f"--quantiles takes levels between 0 and 1, not {text!r}")
    return levels


def parse_assignments(text: str, option: str, may_be_text: bool = False) -> dict[str, Any]:
    """The numbers in "a=1,b=2.5"."""
    values = {}
    for part in split_outside_brackets(text) or [text]:
        name, _, word = (side.strip() for side in part.rpartition("="))
        word = str(int(TRUTH[word.casefold()])) if word.casefold() in TRUTH else word
        value = number(word) if may_be_text else _amount(word)
        if not name or name in values or (value is None and not (may_be_text and word)):
            raise ValueError(f"{option} takes name=number, once for each name, not {part!r}")
        values[name] = word if value is None else float(value)
    return values


def parse_covariates(text: str | None, model: "mk.HMM", reading: ReadOptions) -> dict[str, Any]:
    """Parse --covariates: name=number pairs, or a file. `resolve_covariates` checks the values."""
    if text is None:
        return {}
    if table := covariate_table(text, model, reading):
        return covariate_columns(table.data)
    names = model.covariates
    pairs = parse_assignments(text, "--covariates", bool(covariate_kinds(model)))
    return {names[position_of(name, names, "covariate")]: value for name, value in pairs.items()}


def covariate_table(
    text: str, model: "mk.HMM", reading: ReadOptions, names: Any = None
) -> TableData | None:
    """The file that --covariates names, with the covariates as its columns; None for pairs."""
    if not model.covariates:
        raise ValueError("--covariates has no use: this model has none")
    if "=" in text and not Path(text[:200]).is_file():
        return None
    layout = Layout().updated(columns=names or model.covariates, step="row")
    return read_table_data(text, layout, expected_covariates(model), **reading.form())


def expected_covariates(model: "mk.HMM") -> Any:
    return dict.fromkeys(model.covariates, "numbers") | covariate_kinds(model)


def covariate_columns(data: "mk.Sequences") -> dict[str, Any]:
    return dict(zip(data.columns or (), data.values.reshape(data.n_steps, -1).T, strict=True))


def covariate_kinds(value: Any) -> dict[str, str]:
    """ "symbols" for each covariate that a model, or any part of it, has seen text in."""
    typical = getattr(getattr(value, "formula", None), "typical", None) or {}
    kinds = {name: "symbols" for name, each in typical.items() if isinstance(each, str)}
    kinds = {name: kind for name, kind in kinds.items() if name in value.covariates}
    return kinds | {
        n: k for part in value.parts().values() for n, k in covariate_kinds(part).items()
    }


def parse_prior(text: str) -> "mk.Prior | Literal['auto'] | None":
    """From "auto", "none", one pseudo-count for everything, or "transitions=1,emissions=0.5"."""
    if (word := text.strip().lower()) in ("auto", "none"):
        return "auto" if word == "auto" else None
    if (count := number(text.strip())) is not None:
        return mk.Prior(count, count, count)
    counts = parse_assignments(text, "--prior")
    for name in counts:
        if name not in _PRIOR_PARTS:
            raise UnknownNameError("part of --prior", name, _PRIOR_PARTS)
    return mk.Prior(**counts)


def label_parser(values: Array) -> Callable[[str], Any]:
    """What makes a symbol or a state of a word: a number, if those in the data are."""
    has_text = any(isinstance(symbol, str) for symbol in Labels.seen_in(values.ravel()))
    return str if has_text else number_or_text


def parse_symbols(text: str, values: Array) -> list[Any]:
    """The symbols in "a,b,c"."""
    return list(map(label_parser(values), map(str.strip, text.split(","))))


def parse_times(text: str) -> list[Any]:
    """The numbers, or the dates as text, in "5,10"."""
    return [number_or_text(word.strip()) for word in text.split(",")]


def parse_pairs(texts: list[str], option: str, label: Callable[[str], Any]) -> list[Any]:
    """The pairs of states in "a:b,b:c"."""
    pairs = [part.split(":") for text in texts for part in text.split(",")]
    for ends in (ends for ends in pairs if len(ends) != 2 or not all(map(str.strip, ends))):
        raise ValueError(f"{option} takes transitions as from:to, not {':'.join(ends)!r}")
    return [tuple(label(end.strip()) for end in ends) for ends in pairs]


def number_or_text(word: str) -> Any:
    return word if (value := number(word)) is None else value


def parse_forbidden(forbidden: list[str], states: Labels) -> Bools:
    """(states, states) the allowed transitions: all but those in "a:b,b:c"."""
    allowed = np.ones((len(states), len(states)), bool)
    for ends in parse_pairs(forbidden, "--forbid", str):
        allowed[tuple(map(states.index, parse_states(list(ends), states)))] = False
    return allowed


def parse_frozen(texts: list[str], model: "mk.HMM") -> dict[str, Bools]:
    """Masks from names such as "means", "transitions[calm]" and "transitions[calm, busy]"."""
    from markovia.learning.entries import selected

    masks: dict[str, Bools] = {}
    for selector in (each for text in texts for each in split_outside_brackets(text)):
        masks |= {name: m | masks.get(name, False) for name, m in selected(model, selector).items()}
    return masks
