"""Models from which the tests of learning draw their data."""

import numpy as np

import markovia as mk


def sticky(family):
    """It starts in any state, stays with probability 0.9, and otherwise draws its state afresh."""
    count = family.n_states
    return mk.HMM(np.full(count, 1 / count), 0.9 * np.eye(count) + 0.1 / count, family)
