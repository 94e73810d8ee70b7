"""The entries of a model's parameters, by state, column and term; and the names that select them.

A selector is a parameter such as "means" or "transitions", or a term such as "dose". Either may
have a prefix, as in "emissions.dose", and labels, as in "means[calm]" and "transitions[calm, *]".
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from markovia.core.errors import UnknownNameError
from markovia.core.parameters import COLUMN, STATE, Parametric
from markovia.core.specification import split_outside_brackets
from markovia.core.types import Bools
from markovia.emissions.composite.independent import Independent
from markovia.hmm.model import HMM

TERM = "term"
_SYNONYMS = {"variances": "covariances", "covariances": "variances", "lags": "lag_slopes"}


class Axis(NamedTuple):
    """One axis of a parameter."""

    kind: str
    """`STATE`, `COLUMN` or `TERM`."""
    labels: list[str]
    terms: list[str]
    """The term of a formula to which each label belongs, or else the label."""


def labelled_axes(model: HMM) -> dict[str, list[Axis]]:
    """The axes of each of `model.parameters()`."""
    return dict(_axes(model, "", list(map(str, model.states)), model.columns))


def _axes(
    value: Parametric, prefix: str, states: list[str], columns: Sequence[str] | None
) -> Iterator[tuple[str, list[Axis]]]:
    term_of = formula.term_of if (formula := getattr(value, "formula", None)) else {}
    for name, values in value._own_parameters().items():
        axes = []
        for over, size in zip(value.axes(name), values.shape, strict=False):
            kind, given = (over, None) if isinstance(over, str) else (TERM, over)
            given = {STATE: states, COLUMN: columns}.get(kind, given)
            if kind == STATE and size > len(states):  # Each state has several, as in a mixture.
                given = [f"{s}/{at}" for s in states for at in range(size // len(states))]
            labels = list(map(str, given if given and len(given) == size else range(size)))
            axes.append(Axis(kind, labels, [term_of.get(label, label) for label in labels]))
        yield prefix + name, axes
    for at, (label, part) in enumerate(value.parts().items()):
        own = columns[value._slices[at]] if columns and isinstance(value, Independent) else columns
        yield from _axes(part, f"{prefix}{label}.", list(value.part_states(states)), own)


def entry_names(name: str, axes: Sequence[Axis]) -> list[str]:
    """Of each entry of a parameter, such as transitions[calm, busy]."""
    return [entry_name(name, labels) for labels in product(*(axis.labels for axis in axes))]


def entry_name(name: str, labels: Sequence[str]) -> str:
    return f"{name.removesuffix('.probabilities')}[{', '.join(labels)}]".removesuffix("[]")


def selected(model: HMM, selector: Any) -> dict[str, Bools]:
    """For each parameter that a selector names, the mask of its entries."""
    if not isinstance(selector, str):
        raise ValueError(f"name a parameter or a term, such as 'means', not {selector!r:.60}")
    axes, text = labelled_axes(model), selector.strip()
    if masks := _named(axes, text):
        return masks
    head, inside = m.groups() if (m := re.fullmatch(r"(.+?)\s*\[(.*)\]", text)) else (text, "")
    if not (masks := _named(axes, head)):
        words = {word for name in axes for word in name.split(".")}
        terms = {
            t for own in axes.values() for axis in own if axis.kind == TERM for t in axis.terms
        }
        known = sorted(words | {term for term in terms if term and not term.isdecimal()})
        raise UnknownNameError("parameter or term", head, known)
    given = split_outside_brackets(inside)
    return {name: mask & _at(given, axes[name], text) for name, mask in masks.items()}


def _named(axes: dict[str, list[Axis]], text: str) -> dict[str, Bools]:
    """The parameters of this name, or the entries of this term, or those of a near name."""
    prefix, dot, last = text.rpartition(".")
    near = (f"{last}s", _SYNONYMS.get(last), _SYNONYMS.get(f"{last}s"))
    masks = _parameters(axes, text) or _terms(axes, text)
    for word in filter(None, near):
        masks = masks or _parameters(axes, f"{prefix}{dot}{word}")
    return masks


def _parameters(axes: dict[str, list[Axis]], text: str) -> dict[str, Bools]:
    names = [text] if text in axes else [name for name in axes if f".{text}." in f".{name}."]
    _require_one_part(text, [name for name in names if f".{name}".endswith(f".{text}")])
    return {name: _at((), axes[name], text) for name in names}


def _terms(axes: dict[str, list[Axis]], text: str) -> dict[str, Bools]:
    masks = {}
    for name, own in axes.items():
        owners = name.split(".")[:-1]
        prefixes = [
            ".".join([*owners[a:b], ""]) for b in range(len(owners) + 1) for a in range(b + 1)
        ]
        wanted = {_plain(text.removeprefix(each)) for each in prefixes if text.startswith(each)}
        for at, axis in enumerate(own):
            if axis.kind == TERM and name.endswith("slopes") and (flags := _in(axis, wanted)).any():
                masks[name] = _at((), own, text) & _along(flags, at, len(own))
    _require_one_part(text, list(masks))
    return masks


def _require_one_part(text: str, names: list[str]) -> None:
    """The families of several columns may go together, but not the transitions with them."""
    if len(parts := dict.fromkeys(name.split(".")[0] for name in names)) > 1:
        choices = " or ".join(repr(f"{part}.{text}") for part in parts)
        raise ValueError(f"{text!r} could be {choices}; say which")


def _at(words: Sequence[str], axes: list[Axis], text: str) -> Bools:
    """The entries that have these labels. Each belongs to the next axis that has it."""
    mask, rest = np.ones([len(axis.labels) for axis in axes], bool), list(enumerate(axes))
    for word in words:
        if not rest:
            raise ValueError(f"{text!r} has too many labels; it takes up to {len(axes)}")
        if word in ("*", ":"):
            rest = rest[1:]
            continue
        if not (having := [at for at, axis in rest if _in(axis, {_plain(word)}).any()]):
            labels = dict.fromkeys(label for _, axis in rest for label in axis.labels)
            raise UnknownNameError("label", word, labels, repr(text))
        mask &= _along(_in(axes[having[0]], {_plain(word)}), having[0], len(axes))
        rest = [(at, axis) for at, axis in rest if at > having[0]]
    return mask


def _in(axis: Axis, wanted: set[str]) -> Bools:
    pairs = zip(axis.labels, axis.terms, strict=True)
    return np.array([_plain(label) in wanted or _plain(term) in wanted for label, term in pairs])


def _along(flags: Bools, axis: int, ndim: int) -> Bools:
    return flags.reshape(-1, *[1] * (ndim - axis - 1))


def _plain(label: str) -> str:
    return label.replace(" ", "").replace("`", "")
