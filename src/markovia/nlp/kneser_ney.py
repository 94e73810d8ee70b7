"""Interpolated Kneser-Ney smoothing (Kneser and Ney, 1995; Chen and Goodman, 1999).

It is written as a sum of sparse terms. log P(outcome | history) is that of a base distribution
plus, for each order, a log *back-off weight* if that history was seen, and a *correction* if the
outcome was seen after it.
"""

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.nlp.tables import mix

Terms = tuple[Ints, Floats]
"""The index of one example of each history or n-gram, and their log weights."""


def kneser_ney(
    histories: list[Ints], outcomes: Ints, base: Floats | float, discount: float, prior: float = 0
) -> list[tuple[Terms, Terms]]:
    """Each order's (back-offs, corrections), from the examples' history keys, shortest first.

    Each count gives up `discount` to the lower order, which also gets `prior` pseudo-counts.
    Below the lowest order, each example's outcome has the probability `base`.
    """
    ngrams = []
    examples = np.arange(len(outcomes))
    for history in reversed(histories):
        # Continuation counts: an n-gram counts once for each distinct longer one that ends in it.
        keys = mix(history[examples], outcomes[examples])
        _, first, suffix_of, counts = np.unique(keys, True, True, True)
        examples = examples[first]
        ngrams.append((examples, counts, suffix_of))
    orders = []
    lower_order = np.broadcast_to(base, len(outcomes))[examples]
    for history, (examples, counts, suffix_of) in zip(histories, reversed(ngrams), strict=True):
        _, first, history_of, n_types = np.unique(history[examples], True, True, True)
        reserved = discount * n_types + prior
        back_offs = reserved / (np.bincount(history_of, counts) + prior)
        ratios = 1 + (counts - discount) / (reserved[history_of] * lower_order)
        orders.append(((examples[first], np.log(back_offs)), (examples, np.log(ratios))))
        lower_order = (lower_order * back_offs[history_of] * ratios)[suffix_of]
    return orders
