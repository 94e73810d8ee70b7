"""Initialisation: where EM starts, and the search among the local optima that it reaches.

`search` directs it, and `multi_start` runs EM from many initial models. `starts` estimates those
from the initial responsibilities that `responsibilities` and `split_merge` propose. `outliers`
finds the steps that a sample of large data must include.
"""
