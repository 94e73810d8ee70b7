"""Discount rates and factors, against the value of a customer who leaves at a constant rate."""

from math import exp, inf, log, nan

import numpy as np
import pytest

import markovia as mk
from tests.chain.exact import assert_exact

DISCRETE = mk.MarkovChain([[0.8, 0.2], [0, 1]])
CONTINUOUS = mk.ContinuousChain([[0, 0.2], [0, 0]])
REWARDS = [100, 0]
BOTH_SPELLINGS = "discount_rate=.*discount_factor="


@pytest.mark.parametrize("rate", [0, 0.06, 3])
def test_a_rate_and_its_factor_in_steps(rate):
    ratio = 0.8 / (1 + rate)
    for discount in ({"discount_rate": rate}, {"discount_factor": 1 / (1 + rate)}):
        assert_exact(DISCRETE.expected_rewards(REWARDS, **discount), [100 / (1 - ratio), 0])
        ten_steps = 100 * (1 - ratio**10) / (1 - ratio)
        assert_exact(DISCRETE.expected_rewards(REWARDS, 10, **discount), [ten_steps, 0])


@pytest.mark.parametrize("rate", [0, 0.06, 3])
def test_a_rate_and_its_factor_in_continuous_time(rate):
    for discount in ({"discount_rate": rate}, {"discount_factor": exp(-rate)}):
        assert_exact(CONTINUOUS.expected_rewards(REWARDS, **discount), [100 / (0.2 + rate), 0])


def test_a_tiny_rate_keeps_its_digits():
    assert_exact(DISCRETE.expected_rewards([1, 1], discount_rate=1e-20), [1e20, 1e20])


def test_a_small_factor_is_taken_at_its_word():
    assert_exact(DISCRETE.expected_rewards([1, 1], discount_factor=0.06), [1 / 0.94] * 2)
    assert_exact(CONTINUOUS.expected_rewards([1, 1], discount_factor=0.06), [-1 / log(0.06)] * 2)


@pytest.mark.parametrize("chain", [DISCRETE, CONTINUOUS])
@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {"discount": 0.06}, BOTH_SPELLINGS),
        ((0.06,), {}, BOTH_SPELLINGS),
        ((np.float32(0.06),), {}, BOTH_SPELLINGS),
        (((), 0.06), {}, BOTH_SPELLINGS),
        ((None, (), 1), {}, BOTH_SPELLINGS),
        ((), {"discount_rate": 0, "discount_factor": 1}, "not both"),
        *(((), {"discount_factor": bad}, "at most 1") for bad in (0, 1.06, 6, nan, True, "6%")),
        *(((), {"discount_rate": bad}, "at least 0") for bad in (-0.06, inf, nan, True, "6%")),
    ],
)
def test_what_could_be_either_or_neither(chain, arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        chain.expected_rewards(REWARDS, *arguments, **keywords)


def test_a_state_named_by_a_fraction_is_no_discount():
    assert_exact(CONTINUOUS.replace(states=[1, 0.5]).expected_rewards([1, 1], 0.5), [5, 0])
