"""Evaluating fits: model `selection`, the `backtest`, and the `uncertainty` of the estimates.

That comes from the observed `wald` or the `bootstrap`. `refits` carries a fit to new data.
"""
