"""Forward, backward, Viterbi and the E step for one sequence, as the textbook writes them.

The notation and the equation numbers are those of Rabiner (1989), "A tutorial on hidden Markov
models and selected applications in speech recognition". Every product is a sum of logarithms, so
nothing underflows. With T steps and N states, the arguments are the logarithms of

    log_start        (N,)     πᵢ, the probability of starting in state i
    log_transitions  (N, N)   aᵢⱼ, that of going from i to j; (T - 1, N, N) if it varies by step
    log_emissions    (T, N)   bⱼ(Oₜ), that of the observation at step t in state j
    log_end          (N,)     ηᵢ, the weight of ending in i, which is 1 in Rabiner and by default

`explain` prints these tables, and the engine runs on them under `NUMBA_DISABLE_JIT=1`. The examples
have two states and the observations "walk, shop, clean":

>>> start, transitions = np.log([0.6, 0.4]), np.log([[0.7, 0.3], [0.4, 0.6]])
>>> emissions = np.log([[0.1, 0.6], [0.4, 0.3], [0.5, 0.1]])
>>> np.exp(forward(start, transitions, emissions)[-1]).sum().round(6)
np.float64(0.033612)
>>> viterbi(start, transitions, emissions).path
array([1, 0, 0])
>>> expected_counts(start, transitions, emissions).xi.sum(axis=0).round(2)
array([[0.76, 0.09],
       [0.72, 0.42]])
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.core.logs import log_sum
from markovia.core.types import Floats, Ints


def forward(log_start: Floats, log_transitions: Floats, log_emissions: Floats) -> Floats:
    """The forward algorithm: (T, N) log α, where αₜ(i) = P(O₁ … Oₜ, qₜ = i).

    α₁(i) = πᵢ bᵢ(O₁)                                (19)
    αₜ₊₁(j) = [Σᵢ αₜ(i) aᵢⱼ] bⱼ(Oₜ₊₁)                (20)
    P(O) = Σᵢ α_T(i) ηᵢ                              (21)
    """
    log_alpha = np.empty(log_emissions.shape)
    log_alpha[0] = log_start + log_emissions[0]
    for t, log_a in enumerate(_by_step(log_transitions, log_emissions)):
        log_alpha[t + 1] = log_sum(log_alpha[t, :, None] + log_a, 0) + log_emissions[t + 1]
    return log_alpha


def backward(
    log_transitions: Floats,
    log_emissions: Floats,
    log_end: Floats | float = 0.0,
    total: Callable[[Floats, int], Floats] = log_sum,
) -> Floats:
    """The backward algorithm: (T, N) log β, where βₜ(i) = P(Oₜ₊₁ … O_T | qₜ = i).

        β_T(i) = ηᵢ                                  (24)
        βₜ(i) = Σⱼ aᵢⱼ bⱼ(Oₜ₊₁) βₜ₊₁(j)              (25)

    `total` is the Σ. With `np.max` for it, only the best continuation counts.
    """
    log_a = _by_step(log_transitions, log_emissions)
    log_beta = np.empty(log_emissions.shape)
    log_beta[-1] = log_end
    for t in reversed(range(len(log_a))):
        log_beta[t] = total(log_a[t] + log_emissions[t + 1] + log_beta[t + 1], 1)
    return log_beta


class Viterbi(NamedTuple):
    """The most probable path, and the tables from which it is read."""

    path: Ints
    """(T,) q*. It means nothing if the observations are impossible."""
    log_probability: float
    """log P*, of the observations and the path together."""
    log_delta: Floats
    """(T, N) δₜ(i) is as αₜ(i), but along only the best path to i."""
    psi: Ints
    """(T, N) ψₜ(i) is the state before i on that path, or -1 where there is none."""


def viterbi(
    log_start: Floats,
    log_transitions: Floats,
    log_emissions: Floats,
    log_end: Floats | float = 0.0,
    tolerance: float = 0.0,
) -> Viterbi:
    """The Viterbi algorithm (Viterbi, 1967): the forward algorithm with max in place of Σ.

        δ₁(i) = πᵢ bᵢ(O₁)                            (32)
        δₜ₊₁(j) = maxᵢ [δₜ(i) aᵢⱼ] bⱼ(Oₜ₊₁),  and ψₜ₊₁(j) is that i    (33)
        P* = maxᵢ δ_T(i) ηᵢ,  and q*_T is that i     (34)
        q*ₜ = ψₜ₊₁(q*ₜ₊₁)                            (35)

    Logarithms within `tolerance` of each other tie, and a tie goes to the first state.
    """

    def argmax(logs: Floats) -> Ints:
        return np.asarray((logs >= logs.max(axis=0) - tolerance).argmax(axis=0))

    log_delta, psi = np.empty(log_emissions.shape), np.full(log_emissions.shape, -1)
    log_delta[0] = log_start + log_emissions[0]
    for t, log_a in enumerate(_by_step(log_transitions, log_emissions)):
        candidates = log_delta[t, :, None] + log_a
        best = candidates.max(axis=0)
        log_delta[t + 1] = best + log_emissions[t + 1]
        psi[t + 1] = np.where(best > -np.inf, argmax(candidates), -1)
    final = log_delta[-1] + log_end
    path = np.full(len(psi), argmax(final))
    for t in reversed(range(len(path) - 1)):
        path[t] = psi[t + 1, path[t + 1]]
    return Viterbi(path, float(final.max()), log_delta, psi)


class Expectations(NamedTuple):
    """The posterior probabilities of states and transitions. All are 0 if P(O) is."""

    log_likelihood: float
    gamma: Floats
    """(T, N) γₜ(i) = P(qₜ = i | O)."""
    xi: Floats
    """(T - 1, N, N) ξₜ(i, j) = P(qₜ = i, qₜ₊₁ = j | O)."""


def expected_counts(
    log_start: Floats, log_transitions: Floats, log_emissions: Floats, log_end: Floats | float = 0.0
) -> Expectations:
    """The E step of Baum-Welch (Baum, Petrie, Soules and Weiss, 1970), by forward-backward.

    The expected number of starts in i is γ₁(i), of transitions from i to j is Σₜ ξₜ(i, j), and of
    emissions of k in i is Σₜ γₜ(i) over the steps with Oₜ = k. The M step normalises each (40).
    """
    log_alpha = forward(log_start, log_transitions, log_emissions)
    log_beta = backward(log_transitions, log_emissions, log_end)
    return Expectations(
        float(log_sum(log_alpha[-1] + log_end)),
        gamma(log_alpha, log_beta),
        xi(log_alpha, log_transitions, log_emissions, log_beta),
    )


def gamma(log_alpha: Floats, log_beta: Floats | float) -> Floats:
    """γₜ(i) = αₜ(i) βₜ(i) / P(O)   (27)"""
    return _normalised(log_alpha + log_beta)


def xi(
    log_alpha: Floats, log_transitions: Floats, log_emissions: Floats, log_beta: Floats
) -> Floats:
    """ξₜ(i, j) = αₜ(i) aᵢⱼ bⱼ(Oₜ₊₁) βₜ₊₁(j) / P(O)   (37)"""
    joint = log_alpha[:-1, :, None] + log_transitions + (log_emissions + log_beta)[1:, None, :]
    return _normalised(joint.reshape(-1, log_alpha.shape[1] ** 2)).reshape(joint.shape)


def _normalised(log_joint: Floats) -> Floats:
    """Each row divided by its own sum, which is P(O) with the same rounding errors as the row."""
    log_sums = log_sum(log_joint)[:, None]
    return np.exp(log_joint - np.where(log_sums > -np.inf, log_sums, 0))


def _by_step(log_transitions: Floats, log_emissions: Floats) -> Floats:
    steps, states = log_emissions.shape
    return np.broadcast_to(log_transitions, (steps - 1, states, states))
