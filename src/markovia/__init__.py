"""Markov chains and hidden Markov models: exact, fast, and right with no options.

>>> import markovia as mk
>>> coin = mk.HMM([1, 0], [[0, 1], [1, 0]], mk.Categorical([[0.5, 0.5], [0.9, 0.1]], "HT"))
>>> coin.decode("HTH").states.tolist()
[0, 1, 0]
"""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and each is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
