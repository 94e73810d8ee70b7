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
