"""Markov chains whose states are observed. The models call `analysis/`, which calls `solvers/`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
