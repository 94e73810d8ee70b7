"""Pictures of models, data and fits. Each draws on `ax`, or in a new figure, and returns the axes.

Wherever a model is asked for, a fit will do, and its data may then be left out.

>>> from markovia import plot
>>> from markovia.examples.textbook import seaweed
>>> plot.diagram(seaweed).get_title("left")
'Transition probabilities'
"""

import lazy_loader

from markovia.core.extras import require

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if not name.startswith("_"):
        require("matplotlib", "A picture")
    return _load(name)
