"""Cohort models, as in health economics and customer value (Sonnenberg and Beck, 1993).

A *cycle* is one step. Its reward is earned in the state at its beginning, and is discounted from
then, so the first is not discounted. A transition's reward is discounted from the cycle's end. The
half-cycle correction takes the mean of the two ends for both: the trapezoid rule.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.chain.base import as_rate
from markovia.chain.by_period import PeriodChain
from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.journeys import state_or_transition
from markovia.chain.matrices import require_dense_size
from markovia.chain.states import per_state, start_vector, state_mask
from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Displayed, Table, cell_text
from markovia.core.errors import UnknownNameError, listing
from markovia.core.frames import data_frame
from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.core.types import Array, Bools, Floats
from markovia.data.tables.table import unused_names
from markovia.data.timing import in_time_units

MAX_CYCLES = 1_000_000
LIFETIME_CYCLES, FEW_ALIVE = 1000, 1e-3
"""A lifetime is listed for at most so many cycles, and until only this proportion is alive."""
_COUNT = r"(count|cohort|population|number|size|patient|customer|distribution)s?"
_IS_COUNT = re.compile(rf"(start(ing)?|initial)([ _]?{_COUNT})?|{_COUNT}|n", re.I).fullmatch


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Displayed):
    """What `run_cohort` returns. The rewards are discounted, and each dict is by their names."""

    states: Labels
    counts: Floats
    """(cycles + 1, states) the expected number in each: at the start, and after each cycle."""
    survival: Floats
    """(cycles + 1,) the proportion that has not yet reached an end."""
    life_expectancy: float
    """The mean number of cycles until an end, within the horizon and not discounted."""
    totals: dict[str, float]
    per_head: dict[str, float]
    """With no horizon, the lifetime value."""
    by_start: dict[str, Floats]
    """(states,) per head, for one who starts in each."""
    by_cycle: dict[str, Floats]
    """(cycles,) With no horizon, the totals also hold what comes after these."""
    _heading: str
    _step: str | None

    def table(self) -> dict[str, Array]:
        """A row for the start, and for each cycle: the counts after it, and its rewards."""
        columns = dict(zip(map(str, self.states), self.counts.T, strict=True))
        rewards = {name: np.append(np.nan, own) for name, own in self.by_cycle.items()}
        columns |= unused_names({"survival": self.survival}, columns)
        columns |= unused_names(rewards, columns)
        return unused_names({"cycle": np.arange(len(self.counts))}, columns) | columns

    def to_frame(self) -> Any:
        """`table` as a pandas frame."""
        (name, cycles), *columns = self.table().items()
        return data_frame(dict(columns), {name: cycles})

    def _sections(self) -> list[str | Table]:
        (corner, cycles), *columns = self.table().items()
        cells = np.column_stack([values for _, values in columns]).astype(object)
        cells[0, len(self.states) + 1 :] = None
        sections: list[str | Table] = [
            self._heading,
            Table("", cycles.tolist(), [name for name, _ in columns], cells, corner),
        ]
        if self.totals:
            rows = [[self.totals[n], self.per_head[n], *self.by_start[n]] for n in self.totals]
            headings = ["total", "per head", *(f"from {state}" for state in self.states)]
            sections.append(Table("", list(self.totals), headings, rows, "reward"))
        life = f"Life expectancy: {cell_text(self.life_expectancy)} cycles"
        time = in_time_units(self.life_expectancy, self._step)
        return [*sections, life + f" ({time})" * bool(time)] if self.survival[-1] < 1 else sections

    def __repr__(self) -> str:
        return f"Cohort(totals={self.totals!r}, life_expectancy={self.life_expectancy!r})"


def run_cohort(
    chain: Any,
    start: Any = None,
    steps: int | None = None,
    rewards: Mapping[str, Any] | None = None,
    *,
    discount_rate: float | Mapping[str, float] | None = None,
    half_cycle: bool = False,
    until: Any = None,
) -> Cohort:
    """Follow a cohort through a chain, and add up its costs, utilities or revenue.

    Args:
        chain: a `MarkovChain`; or a `PeriodChain` or a list of chains, with one for each cycle.
        start: how many begin in each state, as a list or {state: count}; or one state.
        steps: the cycles to follow; by default, for life.
        rewards: by name, the amount for a cycle in each state, as a list; or a mapping that has
            states, and pairs (from, to) for an amount on each such transition. Or a pandas
            frame, with a column for each reward, and perhaps one named start.
        discount_rate: per cycle, such as 0.035; or one for each reward, by name.
        half_cycle: whether to count transitions as happening in the middle of a cycle.
        until: the states in which a life ends; by default the absorbing ones.

    >>> import markovia as mk
    >>> customers = mk.MarkovChain([[0.8, 0.2], [0, 1]], ["active", "gone"])
    >>> cohort = run_cohort(customers, {"active": 50}, rewards={"revenue": {"active": 100}})
    >>> round(cohort.totals["revenue"]), round(cohort.life_expectancy)
    (25000, 5)
    """
    chain = _by_period(chain)
    states = chain.states
    if hasattr(rewards, "iloc"):
        listed, rewards = start_and_rewards(rewards.fillna(0).to_dict())  # type: ignore[union-attr]
        start = listed if start is None else start
    if not isinstance(rewards := {} if rewards is None else rewards, Mapping):
        raise ValueError("rewards go by name, as in {'cost': {'ill': 500}}")
    rates = _discount_rates(discount_rate, rewards)
    is_absorbing = (chain.transitions.diagonal(axis1=1, axis2=2) == 1).all(axis=0)
    is_alive = ~(is_absorbing if until is None else state_mask(until, states))
    counts = _counts(start, chain, is_alive)
    if (chain.transitions[:, ~is_alive][..., is_alive] > 0).any():  # A life does not begin again.
        matrices = np.where(is_alive[:, None], chain.transitions, np.eye(len(states)))
        chain = chain.replace(transitions=matrices)
    horizon = None if steps is None else whole_number(steps, "steps", 1, MAX_CYCLES)
    shares = _trace(chain, counts / counts.sum(), horizon, is_alive)
    periods = np.arange(len(shares) - 1).clip(max=len(chain.transitions) - 1)

    by_start, by_cycle = {}, {}
    for name, given in rewards.items():
        factor = 1 / (1 + rates[name])
        earned = _earned(chain, *_amounts(given, states, name), factor, half_cycle)
        by_start[name] = _values(chain, earned, rates[name], horizon)
        discounts = factor ** np.arange(len(periods))
        by_cycle[name] = np.vecdot(shares[:-1], earned[periods]) * discounts * counts.sum()
    lived = _earned(chain, is_alive.astype(np.float64), np.zeros(()), 1, half_cycle)

    def per_head(values: Floats) -> float:
        return float(values[counts > 0] @ shares[0, counts > 0])

    means = {name: per_head(values) for name, values in by_start.items()}
    life = per_head(_values(chain, lived, 0, horizon))
    return Cohort(
        states, shares * counts.sum(), shares @ is_alive, life,
        {name: mean * float(counts.sum()) for name, mean in means.items()}, means, by_start,
        by_cycle, _heading(counts, horizon, rates, half_cycle), chain.step,
    )  # fmt: skip


def _by_period(chain: Any) -> PeriodChain:
    chain = getattr(chain, "model", chain)
    if isinstance(chain, list | tuple) and chain and np.ndim(chain[0]) == 1:
        chain = MarkovChain(chain)
    if isinstance(chain, ContinuousChain):
        chain = chain.at_interval(1)
    if not isinstance(chain, PeriodChain | MarkovChain | list | tuple):
        raise ValueError(f"a cohort follows a chain of order 1, not a {type(chain).__name__}")
    if isinstance(chain, PeriodChain):
        return chain
    return PeriodChain([chain] if isinstance(chain, MarkovChain) else chain)


def start_and_rewards(columns: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The columns of a table of values: any that holds the starting counts, and the rest."""
    rewards = {name: {key: x for key, x in own.items() if x} for name, own in columns.items()}
    return rewards.pop(next(filter(_IS_COUNT, map(str, rewards)), ""), None), rewards


def _counts(start: Any, chain: PeriodChain, is_alive: Bools) -> Floats:
    if start is None and not np.ptp(chain.start) and is_alive.any():
        names = listing(chain.states.take(np.flatnonzero(is_alive)).tolist())
        note(f"with no {option('start')}, the cohort is one person, as likely in each of {names}")
        return np.asarray(is_alive / is_alive.sum())
    if start is None or isinstance(start, str) or not np.iterable(start):
        return chain.start if start is None else start_vector(start, chain.states)
    counts = per_state(start, chain.states, "start")
    require(counts >= 0, counts, "start", "at least 0")
    if not counts.any():
        raise ValueError("the cohort is empty: every count of the start is 0")
    return counts


def _discount_rates(given: Any, rewards: Mapping[str, Any]) -> dict[str, float]:
    rates = given if isinstance(given, Mapping) else dict.fromkeys(rewards, given)
    for name in rates.keys() - rewards.keys():
        raise UnknownNameError("reward", name, rewards)
    for name in rewards.keys() - rates.keys():
        raise ValueError(f"the reward {name!r} needs a discount rate too, which may be 0")
    checked = {name: as_rate(rates[name], None, float) for name in rewards}
    for rate in (rate for rate in checked.values() if rate >= 0.5):
        raise ValueError(f"a discount rate is a fraction, as 0.035 is for 3.5%, and not {rate:g}")
    return checked


def _amounts(given: Any, states: Labels, name: str) -> tuple[Floats, Floats]:
    """(states,) for a cycle in each, and (states, states) for each transition."""
    on_transitions = np.zeros((len(states),) * 2)
    if isinstance(given, Mapping):
        given = {
            state_or_transition(key, states)
            if isinstance(key, str) and key not in states
            else key: x
            for key, x in given.items()
        }
        pairs = [key for key in given if type(key) is tuple and len(key) == 2 and key not in states]
        for pair in pairs:
            cell = tuple(states.position(state, "state") for state in pair)
            on_transitions[cell] = numbers(given[pair], name, 0)
        given = {key: amount for key, amount in given.items() if key not in pairs}
    is_empty = isinstance(given, Mapping) and not given
    return np.zeros(len(states)) if is_empty else per_state(given, states, name), on_transitions


def _earned(
    chain: PeriodChain, in_states: Floats, on_transitions: Floats, factor: float, half_cycle: bool
) -> Floats:
    """(periods, states) what a cycle that begins in each is expected to bring, valued then."""
    moving = (chain.transitions * on_transitions).sum(axis=2)
    if half_cycle:
        return np.asarray(
            (in_states + moving + factor * (chain.transitions @ in_states + moving)) / 2
        )
    return np.asarray(in_states + factor * moving)


def _values(chain: PeriodChain, earned: Floats, rate: float, horizon: int | None) -> Floats:
    """(states,) the total from each, by backward induction from the last matrix's first cycle."""
    n_early = min(len(earned) - 1, horizon or len(earned))
    rest = None if horizon is None else horizon - n_early
    values = chain.last.expected_rewards(earned[-1], rest, discount_rate=rate)
    for matrix, own in zip(chain.transitions[:n_early][::-1], earned[:n_early][::-1], strict=True):
        values = own + np.vecdot(matrix, np.where(matrix > 0, values, 0)) / (1 + rate)
    return values


def _trace(chain: PeriodChain, start: Floats, horizon: int | None, is_alive: Bools) -> Floats:
    """(cycles + 1, states) the proportion in each."""
    require_dense_size((horizon or LIFETIME_CYCLES) + 1, len(start), "a cohort")
    shares = chain.forecast(start, horizon or LIFETIME_CYCLES)
    if horizon is None and len(ends := np.flatnonzero(shares[1:] @ is_alive < FEW_ALIVE)):
        return shares[: ends[0] + 2]
    return shares


def _heading(counts: Floats, horizon: int | None, rates: dict[str, float], half_cycle: bool) -> str:
    parts = [
        f"A cohort of {counts.sum():,.10g}, "
        + (f"for {horizon:,} cycles" if horizon else "for life")
    ]
    if any(rates.values()):
        shown = dict.fromkeys(f"{100 * rate:.6g}%" for rate in rates.values())
        parts.append(f"discounted at {' and '.join(shown)} a cycle")
    parts.append("with the half-cycle correction" if half_cycle else "counted as each cycle begins")
    return ", ".join(parts)
