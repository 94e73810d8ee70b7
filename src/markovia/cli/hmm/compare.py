"""`markovia fit --against`: other models of the same data, and the tests between them."""

import re
from dataclasses import replace
from typing import Any

import markovia as mk
from markovia.cli.hmm.fit_options import FitOptions, fit_errors
from markovia.core.errors import UnknownNameError
from markovia.io.tables.reading import TableData

_TEXTS = ("states", "emissions", "transitions", "start")
_LISTS = ("shared", "tied", "fixed")
MAIN = "this fit"


def variants(options: FitOptions, texts: list[str]) -> dict[str, FitOptions]:
    """The options with the changes in each text, such as "states=1; emissions=poisson"."""
    changed = {}
    for text in texts:
        changes: dict[str, Any] = {}
        for change in text.split(";"):
            if not (match := re.fullmatch(r"\s*-*([\w-]+)\s*=(.*)", change)):
                raise ValueError(
                    f"--against takes OPTION=VALUE, as in emissions=poisson, not {change!r}"
                )
            if (name := match[1]) not in (*_TEXTS, *_LISTS):
                raise UnknownNameError("option in --against", name, (*_TEXTS, *_LISTS))
            value = match[2].strip() or None
            changes[name] = [value] if value and name in _LISTS else value
        changed[text] = replace(options, order_by=None, **changes)
    return changed


def fitted(others: dict[str, FitOptions], source: TableData) -> dict[str, Any]:
    """A fit for each variant, by its text."""
    fits = {}
    for text, options in others.items():
        own, counts, keywords = options.arguments_for(source, None, among_others=True)
        if len(counts or ()) > 1:
            raise ValueError("--against takes one number of states")
        with fit_errors(own):
            try:
                fits[text] = mk.fit(own.data, counts[0] if counts else None, **keywords)
            except mk.StateOrderError as error:  # The order makes no difference to a test.
                fits[text] = error.fit
    return fits
