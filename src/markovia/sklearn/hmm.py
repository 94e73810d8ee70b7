"""The five estimators, where hmmlearn's scripts look for them."""

from markovia.sklearn.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from markovia.sklearn.gaussian import GMMHMM, GaussianHMM

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]
