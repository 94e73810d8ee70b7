"""Markov-switching regression and autoregression."""
