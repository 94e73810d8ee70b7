"""Market shares, forecast from what each customer bought last."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.chain.discrete import MarkovChain
from markovia.chain.fitting.counting import as_counts, state_codes
from markovia.chain.fitting.estimation import are_rare
from markovia.chain.journeys import as_journeys
from markovia.chain.matrices import dense, require_dense_size
from markovia.chain.ngrams import are_complete, count_table
from markovia.chain.states import Names
from markovia.core.checks import generator, tail_probability, whole_number
from markovia.core.display import Displayed, Table
from markovia.core.errors import listing
from markovia.core.frames import data_frame
from markovia.core.notes import note
from markovia.core.types import Array, Data, Floats, Seed
from markovia.data import as_sequences

MAX_STATES, N_DRAWS = 200, 1000


@dataclass(frozen=True, eq=False, repr=False)
class ShareForecast(Displayed):
    """What `forecast_shares` returns.

    Each array is (steps + 2, states): now, after each step, and last the long run.
    """

    chain: MarkovChain
    """The fitted chain, which starts from the shares now."""
    shares: Floats
    lower: Floats
    upper: Floats
    level: float
    n_customers: float

    def table(self) -> dict[str, Array]:
        """A row for each step and state."""
        steps, states = self._steps, self.chain.states.array
        index = {"step": np.array(steps).repeat(len(states)), "state": np.tile(states, len(steps))}
        numbers = {"share": self.shares, "lower": self.lower, "upper": self.upper}
        return index | {name: values.ravel() for name, values in numbers.items()}

    def to_frame(self) -> Any:
        """`table` as a pandas frame."""
        table = self.table()
        return data_frame(table, {name: table.pop(name).tolist() for name in ("step", "state")})

    @property
    def _steps(self) -> list[str]:
        return [*map(str, range(len(self.shares) - 1)), "long run"]

    def _sections(self) -> list[str | Table]:
        cells = [
            [f"{share:.3f} ({lower:.3f}, {upper:.3f})" for share, lower, upper in row]
            for row in np.dstack((self.shares, self.lower, self.upper))
        ]
        title = (
            f"Shares from the last states of {self.n_customers:,.10g} sequence(s), "
            f"with {100 * self.level:.6g}% intervals"
        )
        return [Table(title, self._steps, self.chain.states, cells, "step", len(cells) <= 102)]

    def __repr__(self) -> str:
        return f"ShareForecast(shares={self.shares!r})"


def forecast_shares(
    data: Data, steps: int = 10, *, states: Names = None, level: float = 0.95, seed: Seed = 0
) -> ShareForecast:
    """Fit a chain to each customer's purchases, and forecast from everyone's last.

    The intervals are for the expected shares, given the uncertainty of the transition counts. They
    come from Dirichlet draws of each row, with one pseudo-count spread over it. A state that is
    seen too seldom to be left is taken to lead where the others do, and a note says so.

    >>> forecast_shares([list("aab"), list("bba"), list("bbb")], steps=1).shares.round(3)
    array([[0.333, 0.667],
           [0.333, 0.667],
           [0.333, 0.667]])
    """
    tail, steps = tail_probability(level), whole_number(steps, "steps", 1, 10_000)
    sequences = as_journeys(data, states=states) or as_sequences(data)
    labels, codes = state_codes(sequences, states)
    size = whole_number(len(labels), "the number of states for intervals", 1, MAX_STATES)
    require_dense_size(N_DRAWS * (steps + 2), size, "these intervals")
    counted = as_counts(sequences, 1, labels)
    are_complete(counted.ngrams, required=True)
    counts = np.array(
        dense(count_table(counted.ngrams, counted.counts, size)[1], "the counts"), float
    )

    seen = np.flatnonzero(codes >= 0)
    owners = sequences.sequence_at(seen)
    is_last = np.append(np.diff(owners) > 0, True)
    weights = None if sequences.weights is None else sequences.weights[owners[is_last]]
    now = np.bincount(codes[seen[is_last]], weights, size) * 1.0

    dead = np.flatnonzero(~counts.any(axis=1))
    if len(rare := dead[are_rare(counted, dead)]):
        names = listing(labels.take(rare).tolist())
        note(f"the data never leaves {names}, but seldom has it, so it leads where the others do")
        counts[rare] = counts.sum(axis=0) / counts.sum()
    chain = MarkovChain.from_counts(counts, labels, now / now.sum()).replace(step=counted.step)
    shares = np.vstack((chain.forecast(chain.start, steps), chain.long_run()))
    ends = np.quantile(_drawn(chain, counts, steps, generator(seed)), (tail, 1 - tail), axis=1)
    lower, upper = np.minimum(ends[0], shares), np.maximum(ends[1], shares)
    return ShareForecast(chain, shares, lower, upper, level, float(now.sum()))


def _drawn(chain: MarkovChain, counts: Floats, steps: int, rng: np.random.Generator) -> Floats:
    """(steps + 2, draws, states) the forecasts of chains that the counts might have come from."""
    size = len(counts)
    matrices = rng.standard_gamma(counts + 1 / size, (N_DRAWS, size, size)) + 1e-300
    is_absorbing = chain.transitions.diagonal() == 1
    matrices[:, is_absorbing] = np.eye(size)[is_absorbing]
    matrices /= matrices.sum(axis=2, keepdims=True)
    rows = [np.tile(chain.start, (N_DRAWS, 1))]
    for _ in range(steps):
        rows.append(np.einsum("di,dij->dj", rows[-1], matrices))
    # The long run is the limit of discounted time: the start times (1 - d) (I - d P)⁻¹, as d → 1.
    limits = np.linalg.solve(np.eye(size) - (1 - 1e-9) * matrices.mT, rows[0][..., None])[..., 0]
    return np.array([*rows, limits / limits.sum(axis=1, keepdims=True)])
