"""Order selection by BIC, and Anderson and Goodman's (1957) tests of order and homogeneity."""

from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple

import numpy as np

from markovia.chain.fitting.counting import MAX_ORDER, StepCounts, as_counts, state_codes
from markovia.chain.likelihood import gaps_of
from markovia.chain.ngrams import complete, lagged, row_numbers, tally, with_gaps
from markovia.chain.states import Names
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.frames import Tabulated
from markovia.core.labels import Labels
from markovia.core.notes import note
from markovia.core.types import Data, Floats, Ints
from markovia.data import as_sequences
from markovia.data.arrays import as_array

DEFAULT_MAX_ORDER = 8
STEPS_PER_DEGREE = 5
"""With fewer steps than this for each degree of freedom, chi-square is a poor guide."""


@dataclass(frozen=True, eq=False)
class OrderComparison(Tabulated):
    """The result of `compare_orders`: the orders 0, 1, ..., each scored on the same steps.

    Every array is indexed by order. Lower `aic` and `bic` are better.
    """

    log_likelihoods: Floats
    n_parameters: Ints
    aic: Floats
    bic: Floats

    @property
    def best(self) -> int:
        """The order with the lowest BIC."""
        return int(self.bic.argmin())

    def _table(self) -> Table:
        rows = list(zip(self.log_likelihoods, self.n_parameters, self.aic, self.bic, strict=True))
        columns = ["log_likelihood", "n_parameters", "aic", "bic"]
        return Table("", range(len(rows)), columns, rows, "order")

    def _sections(self) -> list[str | Table]:
        rows = self._table().cells
        columns = ["log-likelihood", "parameters", "AIC", "BIC"]
        return [Table(f"BIC chooses order {self.best}", range(len(rows)), columns, rows, "order")]


class ChiSquareTest(NamedTuple):
    """The result of `order_test` or `homogeneity_test`. A small p-value rejects the null."""

    statistic: float
    """Twice the log of the likelihood ratio."""
    pearson: float
    """Pearson's statistic."""
    degrees_of_freedom: int
    """Rows and columns with no count add none."""
    p_value: float
    """That of `pearson`, which keeps nearer to chi-square where some counts are small."""


def order_counts(data: Data, max_order: int | None, states: Names = None) -> StepCounts:
    """The counts at the highest order that is to be compared."""
    if max_order is not None:
        return as_counts(data, whole_number(max_order, "max_order", 0, MAX_ORDER), states)
    available = data.order if isinstance(data, StepCounts) else MAX_ORDER
    statistics = as_counts(data, min(DEFAULT_MAX_ORDER, available), states)
    usable = statistics.counts @ np.logical_and.accumulate(statistics.ngrams[:, ::-1] >= 0, axis=1)
    keeps_two_thirds = 3 * usable[1:] >= 2 * usable[1:2]
    return statistics.at_order(int(keeps_two_thirds.sum()) if usable[1:].any() else 0)


def compare_orders(data: Data, max_order: int | None = None) -> OrderComparison:
    """Score every order up to `max_order` on the steps that have that many before them.

    By default that is 8, or less if it would leave out over a third of the transitions.

    >>> compare_orders("aab" * 20, max_order=3).best
    2
    """
    statistics = order_counts(data, max_order)
    ngrams, counts = complete(statistics.ngrams, statistics.counts, required=True)
    scores, sizes = [], []
    for _ in range(statistics.order + 1):
        contexts = row_numbers(ngrams[:, :-1])
        scores.append(counts @ np.log(counts / _margin(contexts, counts)))
        sizes.append((contexts.max() + 1) * (len(statistics.states) - 1))
        if ngrams.shape[1] > 1:
            ngrams, counts = tally(ngrams.T[1:], len(counts), len(statistics.states), counts)
    score, size = np.array(scores[::-1]), np.array(sizes[::-1])
    return OrderComparison(score, size, 2 * size - 2 * score, size * log(counts.sum()) - 2 * score)


def order_test(data: Data, order: int = 1, against: int | None = None) -> ChiSquareTest:
    """Test the null hypothesis `order` against a higher order, by default the next.

    Order 0 tests whether steps are independent, and order 1 the Markov property.

    >>> order_test("aab" * 20, order=1).p_value < 0.001
    True
    """
    order = whole_number(order, "order", 0, MAX_ORDER - 1)
    against = order + 1 if against is None else whole_number(against, "against", order + 1)
    statistics = as_counts(data, against)
    ngrams, counts = complete(statistics.ngrams, statistics.counts, required=True)
    return _conditional_independence(ngrams, counts, order)


def homogeneity_test(
    data: Data, order: int = 1, *, groups: Any = None, periods: int | None = None
) -> ChiSquareTest:
    """Test the null hypothesis that the same transition probabilities hold throughout the data.

    By default several sequences are compared with each other, and a single one's two halves.

    Args:
        groups: (sequences,) a label for each; compare these groups.
        periods: compare this many equal periods of time, counted from each sequence's start.

    >>> homogeneity_test("ab" * 30 + "aabb" * 15).p_value < 0.001
    True
    """
    order, sequences = whole_number(order, "order", 0, MAX_ORDER), as_sequences(data)
    (states, codes), lengths, offsets = state_codes(sequences), sequences.lengths, sequences.offsets
    if groups is not None and periods is not None:
        raise ValueError("compare either groups or periods, not both")
    if groups is not None:
        if (names := as_array(groups)).shape != lengths.shape:
            raise ValueError(f"groups needs one label for each of the {len(lengths):,} sequences")
        group_of = np.repeat(Labels.seen_in(names).codes(names), lengths)
    elif periods is None and len(lengths) > 1:
        group_of = np.repeat(np.arange(len(lengths)), lengths)
    else:
        times = (gaps_of(sequences) + 1).cumsum()
        periods = 2 if periods is None else whole_number(periods, "periods", 2, int(times[-1]))
        times -= np.repeat(times[offsets[:-1]], lengths) + order
        group_of = (times * periods // max(times.max() + 1, 1)).clip(0)
    group_of = with_gaps(group_of, offsets, sequences.gaps, order)[0]
    codes, offsets = with_gaps(codes, offsets, sequences.gaps, order)
    columns = [group_of, *(lagged(codes, offsets, lag) for lag in range(order, -1, -1))]
    weights = None if sequences.weights is None else np.repeat(sequences.weights, np.diff(offsets))
    ngrams, counts = tally(columns, len(codes), max(len(states), int(group_of.max()) + 1), weights)
    ngrams, counts = complete(ngrams[counts > 0], counts[counts > 0], required=True)
    if ngrams[0, 0] == ngrams[-1, 0]:
        raise ValueError("the transitions all fall in one group, so there is nothing to compare")
    return _conditional_independence(ngrams, counts, order)


def _margin(numbers: Ints, counts: Floats) -> Floats:
    return np.asarray(np.bincount(numbers, counts)[numbers])


def _conditional_independence(ngrams: Ints, counts: Floats, order: int) -> ChiSquareTest:
    """Test that, given the `order` columns before it, the last is independent of the others."""
    from scipy.special import chdtrc

    tables = row_numbers(ngrams[:, -order - 1 : -1])
    rows, columns = row_numbers(ngrams[:, :-1]), row_numbers(ngrams[:, -order - 1 :])
    expected = _margin(rows, counts) * _margin(columns, counts) / _margin(tables, counts)
    height = np.bincount(tables[np.unique(rows, return_index=True)[1]])
    width = np.bincount(tables[np.unique(columns, return_index=True)[1]])
    degrees, steps = int((height - 1) @ (width - 1)), counts.sum()
    statistic = max(2 * float(counts @ np.log(counts / expected)), 0.0)
    pearson = max(float(counts @ (counts / expected - 1)), 0.0)
    if steps < STEPS_PER_DEGREE * degrees:
        note(f"{steps:,.0f} steps are few for {degrees:,} degrees of freedom: the p-value is rough")
    p_value = float(chdtrc(degrees, pearson)) if degrees else 1.0
    return ChiSquareTest(statistic, pearson, degrees, p_value)
