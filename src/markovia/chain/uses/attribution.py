"""Attribution by removal effects (Anderl, Becker, von Wangenheim and Schumann, 2016).

The journeys give a chain that ends in a conversion or not. A channel's removal effect is the
proportion of the conversions that would be lost if every journey that reached it ended there.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import encode_states
from markovia.chain.fitting.counting import MAX_ORDER
from markovia.chain.journeys import from_steps, steps_of
from markovia.chain.matrices import sparse
from markovia.chain.ngrams import lagged
from markovia.core import progress
from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table, cell_text
from markovia.core.errors import UnknownNameError, listing
from markovia.core.frames import Tabulated
from markovia.core.labels import Labels
from markovia.core.notes import note, on_command_line, option
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data import Sequences

_IS_NULL = re.compile(
    r"\(?(null|none|no[-_ ]?(conversion|purchase|sale|buy)|non[-_ ]?conversion|lost|exit)\)?", re.I
).fullmatch
_IS_CONVERSION = re.compile(
    r"\(?(conv(ersion|ert|erted)?|buy|purchase|order|sale)\)?", re.I
).fullmatch
_IS_START = re.compile(r"\(?start\)?", re.I).fullmatch
HORIZONS = 32, 48, 64, 96, 128, 192, 256
Credits = dict[Label, float]


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Tabulated):
    """What `attribute` returns. Each dict is by channel, from the largest removal effect down."""

    removal_effects: Credits
    """The proportion of the conversions that is lost without each channel."""
    conversions: Credits
    """The conversions, shared in proportion to those."""
    values: Credits | None
    """Their value, shared in proportion to the value that is lost without each channel."""
    first_touch: Credits
    last_touch: Credits
    """The conversions of the journeys that begin, or end, with each channel."""
    linear: Credits
    """With each conversion shared equally among the steps of its journey."""
    conversion_probability: float
    order: int

    def table(self) -> dict[str, Array]:
        """The columns of `to_frame`, after its index."""
        names = "conversions", "values", "first_touch", "last_touch", "linear"
        columns = {"removal_effect": self.removal_effects}
        columns |= {name: own for name in names if (own := getattr(self, name)) is not None}
        channels = {"channel": Labels(self.removal_effects).array}
        return channels | {name: np.array([*own.values()]) for name, own in columns.items()}

    def _table(self) -> Table:
        channels, *columns = (table := self.table()).values()
        return Table("", channels.tolist(), [*table][1:], np.column_stack(columns), "channel", True)

    def _sections(self) -> list[str | Table]:
        total, probability = sum(self.last_touch.values()), cell_text(self.conversion_probability)
        heading = f"Attribution of {total:,.10g} conversions, by a chain of order {self.order}"
        return [f"{heading}. A journey converts with probability {probability}.", self._table()]

    def __repr__(self) -> str:
        return f"Attribution(removal_effects={self.removal_effects!r})"


@progress.shown("Attributing")
def attribute(
    paths: Any,
    conversions: Any = None,
    nulls: Any = None,
    values: Any = None,
    *,
    order: int = 1,
    counts: Any = None,
    conversion: Label = None,
    separator: str | None = None,
) -> Attribution:
    """Share conversions among the channels of customers' journeys, by exact removal effects.

    Args:
        paths: for each journey, text such as "search > email", or a list of channels; or
            `Sequences`.
        conversions, nulls: (paths,) how many customers took it and converted, and did not. With
            neither, each path must end in its outcome, as in "search > buy" and "search > null".
        values: (paths,) the total value of its conversions.
        order: how many of the latest channels the next step depends on.
        counts: (paths,) how many customers took it, in place of `nulls`; 1 by default.
        conversion: the step that marks a conversion, if it has no usual name such as "buy".
        separator: what stands between two channels, if it is not an arrow.

    >>> attribute(["a > b", "a", "b"], [1, 0, 1], [0, 1, 1]).removal_effects
    {'b': 1.0, 'a': 0.333...}
    """
    whole_number(order, option("order").rstrip("="), 1, MAX_ORDER)
    journeys = _journeys(paths, separator)
    if counts is None and isinstance(paths, Sequences):
        counts = paths.weights
    given = {"conversions": conversions, "nulls": nulls, "values": values, "counts": counts}
    conversions, nulls, values, counts = (_amounts(*each, len(journeys)) for each in given.items())
    wins, losses = _marks(journeys, conversion, conversions)
    origins = np.arange(len(journeys))
    if conversions is None and not all(wins.isdisjoint(journey[:-1]) for journey in journeys):
        journeys, origins = _cut(journeys, wins)
        counts = None if counts is None else counts[origins]
    converts = np.array([bool(journey) and journey[-1] in wins for journey in journeys])
    if values is not None and len(origins) > len(values):
        values = (values / np.bincount(origins, converts).clip(min=1))[origins] * converts
    if marks := wins | losses:
        journeys = [[step for step in journey if step not in marks] for journey in journeys]
    conversions, nulls = _outcomes(conversions, nulls, counts, converts)
    is_used = np.array(list(map(bool, journeys))) & (conversions + nulls > 0)
    if lost := conversions[~is_used].sum():
        note(f"{lost:,.10g} conversion(s) have no channel in their path, and are left out")
    if not conversions[is_used].any():
        raise ValueError("no journey converts, so there is nothing to attribute")
    data = from_steps([journey for journey, used in zip(journeys, is_used, strict=True) if used])
    channels, codes = encode_states(data.values)
    conversions, nulls = conversions[is_used], nulls[is_used]
    gains = np.array([conversions] if values is None else [conversions, values[is_used]])

    effects = _removal_effects(codes, data.offsets, order, conversions + nulls, gains)
    totals = effects.sum(axis=1, keepdims=True)
    credits = effects / np.where(totals > 0, totals, 1) * gains.sum(axis=1, keepdims=True)
    ranks = np.argsort(-effects[0], kind="stable")

    def by_channel(amounts: Floats) -> Credits:
        return dict(zip(channels.take(ranks).tolist(), amounts[ranks].tolist(), strict=True))

    def touches(steps: Any, amounts: Floats) -> Credits:
        return by_channel(np.bincount(codes[steps], amounts, len(channels)).astype(float))

    return Attribution(
        by_channel(effects[0]),
        by_channel(credits[0]),
        None if values is None else by_channel(credits[1]),
        touches(data.offsets[:-1], conversions),
        touches(data.offsets[1:] - 1, conversions),
        touches(slice(None), (conversions / data.lengths).repeat(data.lengths)),
        float(conversions.sum() / (conversions + nulls).sum()),
        order,
    )


def _removal_effects(
    codes: Ints, offsets: Ints, order: int, counts: Floats, gains: Floats
) -> Floats:
    """(kinds, channels) from `gains` (kinds, journeys), which are won at a journey's last step."""
    contexts = codes
    for lag in range(1, order):
        keys = contexts * (codes.max() + 2) + lagged(codes, offsets, lag) + 1
        contexts = np.unique(keys, return_inverse=True)[1]
    end, firsts, lasts = int(contexts.max()) + 1, offsets[:-1], offsets[1:] - 1
    following, weights = np.roll(contexts, -1), counts.repeat(np.diff(offsets))
    following[lasts] = end
    start = np.bincount(contexts[firsts], counts, end + 1) / counts.sum()
    chain = MarkovChain.from_counts(sparse((weights, (contexts, following)), (end + 1,) * 2))
    channel_of = np.full(end + 1, -1)
    channel_of[contexts] = codes
    visits = np.bincount(contexts, weights)
    per_visit = np.array([np.bincount(contexts[lasts], own, end) for own in gains]) / visits
    # A fitted chain has the data's own visits, so what is gained with every channel is known.
    whole, effects = gains.sum(axis=1) / counts.sum(), np.empty((len(gains), codes.max() + 1))
    # Journeys are short, so a sum over their steps reaches rounding far sooner than elimination.
    horizon = next((n for n in HORIZONS if chain.distribution(start, n)[:end].sum() < 1e-15), None)
    for channel in range(effects.shape[1]):
        progress.report(f"Removing channel {channel + 1:,}", channel, effects.shape[1])
        stops = [*np.flatnonzero(channel_of == channel).tolist(), end]
        left = per_visit @ chain.expected_visits(start, horizon, stops)[:end]
        effects[:, channel] = 1 - np.divide(left, whole, out=np.ones(len(left)), where=whole > 0)
    return effects.clip(0, 1)


def _journeys(paths: Any, separator: str | None) -> list[list[Any]]:
    if isinstance(paths, Sequences):
        paths = [part.ravel().tolist() for part in np.split(paths.values, paths.offsets[1:-1])]
    if isinstance(paths, str) or not np.iterable(paths) or hasattr(paths, "columns"):
        raise ValueError("paths takes a list or a column of journeys, such as ['a > b', 'a']")

    split = cache(steps_of)

    def steps(path: Any) -> list[Any]:
        if isinstance(path, str):
            return split(path, separator)
        listed = path if np.iterable(path) else [path]
        return [step for step in listed if step is not None and str(step) not in ("nan", "<NA>")]

    if not (journeys := list(map(steps, paths))):
        raise ValueError("there are no paths")
    if max(map(len, journeys)) < 2:
        for step in (s for (s,) in filter(None, journeys) if re.search("[,;|]", str(s))):
            name = "--between" if on_command_line.get() else "separator="
            raise ValueError(f"no path has an arrow; name what separates {step!r:.60} in {name}")
    starts = {first for first in {j[0] for j in journeys if j} if _IS_START(str(first))}
    return [j[1:] if j and j[0] in starts else j for j in journeys]


def _amounts(name: str, given: Any, count: int) -> Any:
    if given is None:
        return None
    if len(amounts := numbers(given, name, 1)) != count:
        raise ValueError(
            f"{name} needs a number for each of the {count:,} paths, not {len(amounts):,}"
        )
    require(amounts >= 0, amounts, name, "at least 0")
    return amounts


def _marks(
    journeys: list[list[Any]], conversion: Label, conversions: Any
) -> tuple[set[Any], set[Any]]:
    """The steps that are outcomes and no channels: those of a conversion, and those of none."""
    earlier = {step for journey in journeys for step in journey[:-1]}
    lasts = [journey[-1] if journey else None for journey in journeys]
    ends, steps = set(lasts) - earlier - {None}, earlier.union(lasts) - {None}
    if conversion is not None and conversion not in steps:
        raise UnknownNameError("step", conversion, steps)
    nulls = {end for end in ends if _IS_NULL(str(end))}
    wins = {s for s in ends if _IS_CONVERSION(str(s))} if conversion is None else {conversion}
    if conversions is not None:  # A channel may have such a name, and then the counts disagree.
        converting = {
            last for last, count in zip(lasts, conversions.tolist(), strict=True) if count
        }
        return wins if conversion is not None or converting <= wins else set(), nulls - converting
    wins = wins or {step for step in steps if _IS_CONVERSION(str(step))}
    if not wins and not (nulls and len(ends - nulls) == 1):
        raise ValueError(
            f"say which journeys convert: count them in {option('conversions')}, or name the step "
            f"that marks one in {option('conversion')}, of {listing(sorted(map(str, steps)))}"
        )
    return wins or ends - nulls, nulls


def _cut(journeys: list[list[Any]], wins: set[Any]) -> tuple[list[list[Any]], Ints]:
    """A conversion ends a journey, and the next step begins another. With the path of each."""
    parts, origins = [], []
    for origin, journey in enumerate(journeys):
        stops = [at for at, step in enumerate(journey[:-1], 1) if step in wins]
        parts += [journey[first:stop] for first, stop in pairwise([0, *stops, None])]
        origins += [origin] * (len(stops) + 1)
    return parts, np.array(origins)


def _outcomes(conversions: Any, nulls: Any, counts: Any, converts: Any) -> tuple[Floats, Floats]:
    """How many customers on each path converted, and how many did not."""
    if nulls is not None and (conversions is None or counts is not None):
        raise ValueError(f"{option('nulls')} goes with {option('conversions')}, and with no counts")
    if nulls is not None:
        return conversions, nulls
    if conversions is None:
        counts = np.ones(len(converts)) if counts is None else counts
        return counts * converts, counts * ~converts
    if counts is None and conversions.max() > 1:
        note(
            "no count of journeys that did not convert was given, so every one is taken to convert"
        )
        return conversions, 0 * conversions
    counts = np.ones(len(converts)) if counts is None else counts
    require(conversions <= counts, conversions, "conversions", "at most the count of their path")
    return conversions, counts - conversions
