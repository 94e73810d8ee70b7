"""The small notations that follow an option: counts, moves, parameters and priors."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.cli.chain.inputs import named_states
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


def counts_or_names(text: str) -> tuple[list[int], list[str] | None]:
    """The numbers of states to try, and their names if those were given.

    >>> counts_or_names("2-4,8"), counts_or_names("calm, busy")
    (([2, 3, 4, 8], None), ([2], ['calm', 'busy']))
    """
    from markovia.learning.specification import MAX_STATES

    parts = [part.strip() for part in text.split(",")]
    spans = [re.fullmatch(r"(\d{1,18})(?:\s*(?:-|:|\.\.)\s*(\d{1,18}))?", part) for part in parts]
    if len(parts) > 1 and all(parts) and not all(spans):
        return [len(parts)], parts
    counts: list[int] = []
    for span in spans:
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise ValueError(
                f"--states takes a number, a range such as 2-5 or names such as a,b, not {text!r}"
            )
        low, high = (whole_number(int(n), "--states", 1, MAX_STATES) for n in span.groups(span[1]))
        counts += range(low, high + 1)
    return sorted(set(counts)), None


def assignments(text: str, option: str) -> dict[str, float]:
    """The numbers in "a=1,b=2.5"."""
    found = {}
    for part in text.split(","):
        name, _, word = (piece.strip() for piece in part.rpartition("="))
        if not name or name in found or (value := number(word)) is None:
            raise ValueError(f"{option} takes name=number, once for each name, not {part!r}")
        found[name] = float(value)
    return found


def prior_of(text: str) -> "PriorChoice":
    """From "auto", "none", one count for everything, or from "transitions=1,emissions=0.5"."""
    from markovia.learning.priors import Prior

    if (word := text.strip().lower()) in ("auto", "none"):
        return "auto" if word == "auto" else None
    if (count := number(text.strip())) is not None:
        return Prior(count, count, count)
    counts = assignments(text, "--prior")
    for name in counts:
        if name not in _PRIOR_PARTS:
            raise UnknownNameError("part of --prior", name, _PRIOR_PARTS)
    return Prior(**counts)


def alphabet(text: str, values: Array) -> list[Any]:
    """The symbols in "a,b,c": numbers, if those in the data are."""
    words = [word.strip() for word in text.split(",")]
    if any(isinstance(symbol, str) for symbol in Labels.seen_in(values.ravel())):
        return words
    return [word if (value := number(word)) is None else value for word in words]


def allowed_moves(forbidden: list[str], states: Labels) -> Bools:
    """(states, states) every move but those in "a:b,b:c"."""
    allowed = np.ones((len(states), len(states)), bool)
    for move in (part for text in forbidden for part in text.split(",")):
        if len(ends := move.split(":")) != 2:
            raise ValueError(f"--forbid takes moves as from:to, not {move!r}")
        allowed[tuple(map(states.index, named_states(ends, states)))] = False
    return allowed


def frozen_entries(typed: list[str], model: "HMM") -> dict[str, Bools]:
    """Masks from names such as "means", "transitions[calm]" and "transitions[calm, busy]"."""
    from markovia.core.parameters import frozen_masks
    from markovia.learning.evaluation.uncertainty import index_labels

    masks: dict[str, Bools] = {}
    for text in typed:
        for given, inside in re.findall(r"([^,\[]+)(?:\[([^\]]*)\])?", text):
            words = split_outside_brackets(inside)
            for name, whole in frozen_masks(model, given.strip()).items():
                if len(words) > whole.ndim:
                    raise ValueError(
                        f"--frozen: {name} takes {whole.ndim} label(s), not [{inside}]"
                    )
                axes = map(Labels, index_labels(model, name, whole.shape))
                place = tuple(map(_position, words, axes))
                masks.setdefault(name, np.zeros(whole.shape, bool))[place] = True
    return masks


def _position(word: str, labels: Labels) -> Any:
    spelled = list(map(str, labels))
    if word not in spelled:
        raise UnknownNameError("label in --frozen", word, spelled)
    return spelled.index(word)
