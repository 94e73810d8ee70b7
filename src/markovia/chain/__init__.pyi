from .model import MarkovChain as MarkovChain
