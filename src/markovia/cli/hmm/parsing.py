"""Parsers for the values of options: states, priors, symbols, transitions and parameters."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.cli.chain.inputs import parse_states
from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.specification import split_outside_brackets
from markovia.core.types import Array, Bools
from markovia.data.tables.notation import number

if TYPE_CHECKING:
    from markovia.hmm.model import HMM
    from markovia.learning.priors import PriorChoice

_PRIOR_PARTS = ("start", "transitions", "emissions")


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


def parse_assignments(text: str, option: str) -> dict[str, float]:
    """The numbers in "a=1,b=2.5"."""
    values = {}
    for part in text.split(","):
        name, _, word = (side.strip() for side in part.rpartition("="))
        if not name or name in values or (value := number(word)) is None:
            raise ValueError(f"{option} takes name=number, once for each name, not {part!r}")
        values[name] = float(value)
    return values


def parse_prior(text: str) -> "PriorChoice":
    """From "auto", "none", one pseudo-count for everything, or "transitions=1,emissions=0.5"."""
    from markovia.learning.priors import Prior

    if (word := text.strip().lower()) in ("auto", "none"):
        return "auto" if word == "auto" else None
    if (count := number(text.strip())) is not None:
        return Prior(count, count, count)
    counts = parse_assignments(text, "--prior")
    for name in counts:
        if name not in _PRIOR_PARTS:
            raise UnknownNameError("part of --prior", name, _PRIOR_PARTS)
    return Prior(**counts)


def parse_symbols(text: str, values: Array) -> list[Any]:
    """The symbols in "a,b,c": numbers, if those in the data are."""
    words = [word.strip() for word in text.split(",")]
    if any(isinstance(symbol, str) for symbol in Labels.seen_in(values.ravel())):
        return words
    return [word if (value := number(word)) is None else value for word in words]


def parse_forbidden(forbidden: list[str], states: Labels) -> Bools:
    """(states, states) the allowed transitions: all but those in "a:b,b:c"."""
    allowed = np.ones((len(states), len(states)), bool)
    for transition in (part for text in forbidden for part in text.split(",")):
        if len(ends := transition.split(":")) != 2:
            raise ValueError(f"--forbid takes transitions as from:to, not {transition!r}")
        allowed[tuple(map(states.index, parse_states(ends, states)))] = False
    return allowed


def parse_frozen(texts: list[str], model: "HMM") -> dict[str, Bools]:
    """Masks from names such as "means", "transitions[calm]" and "transitions[calm, busy]"."""
    from markovia.core.parameters import frozen_masks
    from markovia.learning.evaluation.uncertainty import index_labels

    masks: dict[str, Bools] = {}
    for text in texts:
        for parameter, inside in re.findall(r"([^,\[]+)(?:\[([^\]]*)\])?", text):
            words = split_outside_brackets(inside)
            for name, mask in frozen_masks(model, parameter.strip()).items():
                if len(words) > mask.ndim:
                    raise ValueError(f"--frozen: {name} takes {mask.ndim} label(s), not [{inside}]")
                axes = map(Labels, index_labels(model, name, mask.shape))
                index = tuple(map(_position, words, axes))
                masks.setdefault(name, np.zeros(mask.shape, bool))[index] = True
    return masks


def _position(word: str, labels: Labels) -> Any:
    names = list(map(str, labels))
    if word not in names:
        raise UnknownNameError("label in --frozen", word, names)
    return names.index(word)
