"""Inference and EM on data that is handled one chunk at a time, with the results of the whole.

Start at `chunks`, then `messages`. `inference` and `source` (the E step) build on those two.
"""
