from .chain.model import MarkovChain as MarkovChain
from .core.threads import get_threads as get_threads
from .core.threads import set_threads as set_threads
from .sequences import Sequences as Sequences

__version__: str
from .files.models import load as load
from .files.models import save as save
from .tagging.segmenter import Segmenter as Segmenter
from .tagging.tagger import Tagger as Tagger
from .files.reading import read as read
from .sequences.frames import attach as attach
from .emissions.base import Emissions as Emissions
from .emissions.categorical import Categorical as Categorical
from .emissions.poisson import Poisson as Poisson
from .chain.continuous import ContinuousChain as ContinuousChain
from .chain.fitting.assessment import compare_orders as compare_orders
from .chain.fitting.assessment import homogeneity_test as homogeneity_test
from .chain.fitting.assessment import order_test as order_test
from .chain.fitting.estimation import fit_chain as fit_chain
from .chain.fitting.events import fit_continuous_chain as fit_continuous_chain
from .chain.fitting.higher import HigherOrderChain as HigherOrderChain
from .emissions.gaussian import Gaussian as Gaussian
from .hmm.model import HMM as HMM
from .learning.fitting import fit as fit
from .learning.priors import Prior as Prior
from .learning.result import Fit as Fit
