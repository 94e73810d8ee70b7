"""Whether and when a chain reaches a set of states, and what it gathers on the way.

The graph alone decides which answers are 0, 1 or infinite; only the rest are solved for.
"""

import numpy as np

from markovia.chain.analysis.network import Network
from markovia.chain.matrices import dense, group_sums, require_room, scale_rows
from markovia.core.types import Bools, Floats


def probabilities(network: Network, targets: Bools, avoided: Bools) -> Floats:
    """From each state, the probability of reaching `targets` before any `avoided` state."""
    possible = network.leading_to(targets, avoided)
    doubtful = network.leading_to(~possible, targets)
    certain = (~doubtful).astype(np.float64)
    chances = network.gathered(possible & doubtful, network.weights.dot(certain))
    return np.minimum(chances + certain, 1.0)


def totals(network: Network, gains: Floats, targets: Bools) -> Floats:
    """From each state, the expected total of non-negative `gains` before reaching `targets`."""
    gaining = network.leading_to((gains > 0) & ~targets, targets)
    trapped = ~network.leading_to(~gaining, network.nowhere)
    endless = network.leading_to(trapped, targets)
    values = network.gathered(gaining & ~endless, gains)
    values[endless] = np.inf
    return values


def rewards(network: Network, gains: Floats, targets: Bools, leak: float) -> Floats:
    """As `totals`, for gains of either sign that are discounted at the rate `leak`."""
    parts = np.maximum([gains, -gains], 0)
    if leak:
        won, lost = network.gathered(~targets, parts.T, leak).T
    else:
        won, lost = (totals(network, part, targets) for part in parts)
    if (np.isinf(won) & np.isinf(lost)).any():
        raise ValueError(
            "gains and losses both go on for ever, so they have no total; discount them, or give "
            "an end. Their average is chain.long_run() @ rewards"
        )
    return np.asarray(won - lost)


def absorption(network: Network) -> Floats:
    """(size, closed classes + 1) the probability of ending in each, then the mean time to that."""
    count, recurrent = network.n_closed, network.recurrent
    require_room(network.size, count, "absorption")
    entries = dense(group_sums(network.weights, network.destination, count), "absorption")
    values = network.gathered(~recurrent, np.column_stack((entries, network.clock)))
    values[recurrent, network.destination[recurrent]] = 1
    chances = values[:, :count]
    chances /= chances.sum(axis=1, keepdims=True)
    return values


def visits(network: Network, start: Floats, targets: Bools) -> Floats:
    """The expected time spent in each state before reaching `targets`."""
    if targets.any():
        network = Network(scale_rows(network.weights, ~targets))
    reached = network.reached_from(start > 0) & ~targets
    values = network.occupied(reached & ~network.recurrent, start)
    values[reached & network.recurrent] = np.inf
    return values
