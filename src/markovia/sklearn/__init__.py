"""hmmlearn's estimators on Markovia's engine, so that a script moves by changing its import.

>>> from markovia.sklearn import hmm
>>> counts = [[1], [0], [2], [1], [1], [9], [11], [10], [12], [8]] * 3
>>> hmm.PoissonHMM(2, random_state=0).fit(counts).lambdas_.round(1)
array([[ 1.],
       [10.]])
"""

from markovia.core.extras import require

require("sklearn", "markovia.sklearn")

from markovia.sklearn import hmm  # noqa: E402
from markovia.sklearn.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM  # noqa: E402
from markovia.sklearn.gaussian import GMMHMM, GaussianHMM  # noqa: E402

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM", "hmm"]
