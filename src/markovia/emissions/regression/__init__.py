"""Markov-switching regression (`family`) and `autoregression`.

`least_squares` is their M step, and `forecasting` runs an autoregression forward.
"""
