"""Transition operators: the models of how the hidden state changes.

base               `Transitions`, the protocol, and the pseudo-count prior on it
matrix             a constant matrix, dense or sparse
per_step           a matrix for each step, season or class
logit              multinomial logits in covariates
multinomial_logit  the regression behind `logit`
higher_order       dependence on the last few states
durations/         explicit sojourn times: hidden semi-Markov models
registry           from a specification such as "logit(wind)" to an operator
"""
