"""Visible Markov chains: the models, their analysis one topic a file, and their estimation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
