"""Markov chains whose states are observed.

The models are in `discrete` (discrete time), `continuous` and `higher_order`; `base` has the
methods that the first two share. They call `analysis/`, which calls `solvers/`, and `fitting/`
estimates them from data. The other files check arguments, simulate paths and score sequences.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
