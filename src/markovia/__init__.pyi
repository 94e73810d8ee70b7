from .core.threads import get_threads as get_threads
from .core.threads import set_threads as set_threads
from .sequences import Sequences as Sequences

__version__: str
from .files.models import load as load
from .files.models import save as save
