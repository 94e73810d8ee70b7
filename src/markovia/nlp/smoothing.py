"""Interpolated Kneser-Ney smoothing, written as a sum of sparse terms.

With histories that grow by one order at a time, log P(outcome | history) is that of a base
distribution plus, for each order, a *back-off* if that history was seen and a *gain*
if the outcome was seen after it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.nlp.tables import mix


class Terms(NamedTuple):
    """Log weights, each with the position of an example of the event that it belongs to."""

    examples: Ints
    weights: Floats


class Order(NamedTuple):
    back_offs: Terms
    gains: Terms


def kneser_ney(
    histories: Sequence[Ints],
    outcomes: Ints,
    base: Floats | float,
    discount: float,
    strength: float = 0.0,
) -> list[Order]:
    """The terms of each order, given every example's history keys from shortest to longest.

    Each count gives up `discount` to the shorter history, which also gets `strength` counts.
    Below the shortest history, each example's outcome has the probability `base`.
    """
    events = []
    examples = np.arange(len(outcomes))
    for history in reversed(histories):
        # A shorter event counts once for each longer event that it is part of.
        keys = mix(history[examples], outcomes[examples])
        _, first, parents, counts = np.unique(keys, True, True, True)
        examples = examples[first]
        events.append((examples, counts, parents))
    orders = []
    shorter = np.broadcast_to(base, len(outcomes))[examples]
    for history, (examples, counts, parents) in zip(histories, reversed(events), strict=True):
        _, first, groups, kinds = np.unique(history[examples], True, True, True)
        spare = discount * kinds + strength
        back_offs = spare / (np.bincount(groups, counts) + strength)
        gains = 1 + (counts - discount) / (spare[groups] * shorter)
        orders.append(
            Order(Terms(examples[first], np.log(back_offs)), Terms(examples, np.log(gains)))
        )
        shorter = (shorter * back_offs[groups] * gains)[parents]
    return orders
