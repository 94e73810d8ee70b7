"""Evaluating fits: model selection, backtests, and the uncertainty of the estimates."""
