"""Slow, plain answers to hold the library to. They share no code with it."""

import itertools

import numpy as np


def log_sum(values, axis=None):
    return np.logaddexp.reduce(values, axis=axis)


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, dtype=float))


def every_path(log_start, log_moves, log_emissions_at):
    """All paths (paths, steps) and their log weights. `log_moves[t]` leads into step t."""
    steps, states = log_emissions_at.shape
    log_moves = np.broadcast_to(log_moves, (steps, states, states))
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    at = np.arange(steps)
    moves = log_moves[at[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, log_start[paths[:, 0]] + moves + log_emissions_at[at, paths].sum(axis=1)


def path_weight(path, log_start, log_moves, log_emissions_at):
    steps, states = log_emissions_at.shape
    at = np.arange(steps)
    moves = np.broadcast_to(log_moves, (steps, states, states))[at[1:], path[:-1], path[1:]]
    return log_start[path[0]] + moves.sum() + log_emissions_at[at, path].sum()


class LogDomain:
    """The textbook recursions on logarithms, in extended precision, for one sequence."""

    def __init__(self, log_start, log_moves, log_emissions_at):
        steps, states = log_emissions_at.shape
        evidence = log_emissions_at.astype(np.longdouble)
        moves = np.broadcast_to(log_moves, (steps, states, states))
        alpha, beta = np.zeros_like(evidence), np.zeros_like(evidence)
        delta = alpha[0] = log_start + evidence[0]
        for t in range(1, steps):
            alpha[t] = log_sum(alpha[t - 1, :, None] + moves[t], 0) + evidence[t]
            delta = (delta[:, None] + moves[t]).max(0) + evidence[t]
            beta[-t - 1] = log_sum(moves[-t] + evidence[-t] + beta[-t], 1)
        total = log_sum(alpha[-1])
        self.total, self.best = float(total), float(delta.max())
        self.alpha, self.beta = alpha.astype(float), beta.astype(float)
        if total > -np.inf:
            self.filter = np.exp(alpha - log_sum(alpha, 1)[:, None]).astype(float)
            self.posterior = np.exp(alpha + beta - total).astype(float)
            pairs = alpha[:-1, :, None] + moves[1:] + (evidence + beta)[1:, None] - total
            self.pairs = np.exp(pairs.astype(float))
