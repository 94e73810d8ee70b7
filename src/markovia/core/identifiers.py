"""The limit that keeps a column of identifiers from being taken as an alphabet."""

from markovia.core.notes import option

MAX_IDENTIFIERS = 20_000
MAX_NEW_PROPORTION = 0.9
"""Of the words in 20,000 words of prose, about a quarter are new, and in longer texts fewer."""


def refuse_identifiers(n_distinct: int, n_observed: float, noun: str) -> None:
    """Refuse many values that hardly recur. `noun` is what they would be: symbols or states."""
    if n_distinct > max(MAX_IDENTIFIERS, MAX_NEW_PROPORTION * n_observed):
        raise ValueError(
            f"{n_distinct:,} of {n_observed:,.0f} observations are different, like identifiers; "
            f"the limit is {MAX_IDENTIFIERS:,} {noun} that hardly recur. Choose another column "
            f"with {option('columns')}, or list the {noun} if they are meant"
        )
