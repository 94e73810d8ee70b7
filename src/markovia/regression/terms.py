"""From the text of a formula (Wilkinson and Rogers, 1973) to its terms, by Formulaic's parser.

Only that parser is used. Formulaic would evaluate the terms as Python, and a saved model would then
depend on its state. Its import takes most of a second, so a saved formula lists its terms.
"""

import keyword
import re
from functools import lru_cache
from typing import Any, TypeAlias

from markovia.core.checks import whole_number
from markovia.regression.factors import parsed

Terms: TypeAlias = tuple[tuple[str, ...], ...]
"""The factors of each term. The intercept has none."""
MAX_TEXT, MAX_CROSSINGS = 50_000, 10


def is_formula(choice: Any) -> bool:
    return isinstance(choice, str) and choice.lstrip().startswith("~")


def quoted(name: str) -> str:
    """A column's name as a factor."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


@lru_cache(maxsize=64)
def terms_of(text: str) -> Terms:
    """
    >>> terms_of("~ a * log(b)")
    ((), ('a',), ('log(b)',), ('a', 'log(b)'))
    """
    whole_number(len(text), "the length of a formula", 1, MAX_TEXT)
    if not is_formula(text) or text.count("~") > 1:
        raise ValueError(
            f"a formula begins with its one ~, as in '~ dose + site', not {text!r:.80}"
        )
    outside = re.sub(r"`[^`]*`|\{[^}]*\}", "x", text)
    while outside != (outside := re.sub(r"(\w)\((?:[^()]|\([^()]*\))*\)", r"\1", outside)):
        pass
    if re.search(r"\w\s*(\^|\*\*)", outside):  # It would be x alone: x crossed with itself.
        raise ValueError(f"in the formula {text!r:.80}, write a power as I(x ** 2) or poly(x, 2)")
    if re.search(r"\||(?<!\w)\.(?!\w)", outside):
        raise ValueError(f"the formula {text!r:.80} must name each column, and takes no |")
    crossings = max(part.count("*") for part in re.split(r"\+(?![^()]*\))", outside))
    whole_number(crossings, "the number of * in a term", 0, MAX_CROSSINGS)
    import formulaic  # type: ignore[import-untyped]

    try:
        formula: Any = formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        problem = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"the formula {text!r:.80} cannot be read: {problem}") from None
    return tuple(
        tuple(
            quoted(factor.expr) if factor.eval_method.name == "LOOKUP" else factor.expr
            for factor in term.factors
            if factor.expr != "1"
        )
        for term in formula
    )


def least_lags(terms: Terms) -> dict[str, int]:
    """Each column that the terms read, with the least lag at which they do."""
    lags: dict[str, int] = {}
    for name, lag in (read for term in terms for text in term for read in parsed(text).reads):
        lags[name] = min(lag, lags.get(name, lag))
    return lags
