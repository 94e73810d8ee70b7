from .continuous import ContinuousChain as ContinuousChain
from .discrete import MarkovChain as MarkovChain
from .fitting.counting import count_steps as count_steps
from .solvers.dispatch import TooHard as TooHard
