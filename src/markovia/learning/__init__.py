"""Estimating a hidden Markov model from data. Read `fitting` first, and then `em/`."""
