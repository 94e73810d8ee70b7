from .continuous import ContinuousChain as ContinuousChain
from .fitting.counting import count_steps as count_steps
from .model import MarkovChain as MarkovChain
from .solvers.dispatch import TooHard as TooHard
