"""Hitting probabilities, hitting times and accumulated rewards, by first-step analysis.

Each is the least non-negative solution of x = r + P x outside the targets (Norris, 1997, section
1.3). The graph alone decides which entries are 0, 1 or infinite; only the rest are solved for.
"""

import numpy as np

from markovia.chain.analysis.transition_graph import TransitionGraph
from markovia.chain.matrices import dense, group_sums, require_dense_size, scale_rows
from markovia.core.types import Bools, Floats


def probabilities(graph: TransitionGraph, targets: Bools, avoided: Bools) -> Floats:
    """From each state, the probability of reaching `targets` before any `avoided` state."""
    possible = graph.leading_to(targets, avoided)
    uncertain = graph.leading_to(~possible, targets)
    certain = (~uncertain).astype(np.float64)
    solved = graph.reward_until_exit(possible & uncertain, graph.weights.dot(certain))
    return np.minimum(solved + certain, 1.0)


def total_reward(graph: TransitionGraph, rewards: Floats, targets: Bools) -> Floats:
    """From each state, the expected total of non-negative `rewards` before reaching `targets`."""
    positive = graph.leading_to((rewards > 0) & ~targets, targets)
    trapped = ~graph.leading_to(~positive, graph.no_states)
    infinite = graph.leading_to(trapped, targets)
    totals = graph.reward_until_exit(positive & ~infinite, rewards)
    totals[infinite] = np.inf
    return totals


def net_reward(graph: TransitionGraph, rewards: Floats, targets: Bools, discount: float) -> Floats:
    """As `total_reward`, for rewards of either sign that are discounted at the rate `discount`."""
    signed = np.maximum([rewards, -rewards], 0)
    if discount:
        gains, losses = graph.reward_until_exit(~targets, signed.T, discount).T
    else:
        gains, losses = (total_reward(graph, amounts, targets) for amounts in signed)
    if (np.isinf(gains) & np.isinf(losses)).any():
        raise ValueError(
            "gains and losses both go on for ever, so they have no total; discount them, or give "
            "an end. Their average is chain.long_run() @ rewards"
        )
    return np.asarray(gains - losses)


def absorption(graph: TransitionGraph) -> Floats:
    """(size, closed classes + 1) the probability of ending in each, then the mean time to that."""
    count, recurrent = graph.n_closed, graph.recurrent
    require_dense_size(graph.size, count, "absorption")
    entries = dense(group_sums(graph.weights, graph.closed_class, count), "absorption")
    solution = graph.reward_until_exit(~recurrent, np.column_stack((entries, graph.clock)))
    solution[recurrent, graph.closed_class[recurrent]] = 1
    solution[:, :count] /= solution[:, :count].sum(axis=1, keepdims=True)
    return solution


def occupation_times(graph: TransitionGraph, start: Floats, targets: Bools) -> Floats:
    """The expected time spent in each state before reaching `targets`."""
    if targets.any():
        graph = TransitionGraph(scale_rows(graph.weights, ~targets))
    reached = graph.reachable_from(start > 0) & ~targets
    times = graph.occupation_until_exit(reached & ~graph.recurrent, start)
    times[reached & graph.recurrent] = np.inf
    return times
