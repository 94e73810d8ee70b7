"""Pictures of models, data and fits. Each draws on `ax`, or in a new figure, and returns the axes.

Wherever a model is asked for, a fit will do, and its data may then be left out.

>>> from markovia import plot
>>> from markovia.examples.textbook import seaweed
>>> plot.diagram(seaweed).get_title("left")
'Transition probabilities'
"""

from markovia.core.extras import require

require("matplotlib", "markovia.plot")

from markovia.plot.distributions import densities, residuals  # noqa: E402
from markovia.plot.fits import comparison, convergence  # noqa: E402
from markovia.plot.forecasts import forecast  # noqa: E402
from markovia.plot.graphs import diagram, transitions  # noqa: E402
from markovia.plot.lattice import trellis  # noqa: E402
from markovia.plot.series import paths, probabilities, states  # noqa: E402

__all__ = [
    "comparison",
    "convergence",
    "densities",
    "diagram",
    "forecast",
    "paths",
    "probabilities",
    "residuals",
    "states",
    "transitions",
    "trellis",
]
