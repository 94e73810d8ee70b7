"""Two small models that courses use."""

from markovia.emissions.discrete.categorical import Categorical
from markovia.hmm.model import HMM

seaweed = HMM(
    start=[0.63, 0.17, 0.2],
    transitions=[[0.5, 0.375, 0.125], [0.25, 0.125, 0.625], [0.25, 0.375, 0.375]],
    emissions=Categorical(
        [[0.6, 0.2, 0.15, 0.05], [0.25, 0.25, 0.25, 0.25], [0.05, 0.1, 0.35, 0.5]],
        symbols=["dry", "dryish", "damp", "soggy"],
    ),
    states=["sunny", "cloudy", "rainy"],
)
"""The weather, guessed from how wet a piece of seaweed is."""

urns = HMM(
    start=[0.2, 0.4, 0.4],
    transitions=[[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]],
    emissions=Categorical([[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]], symbols=["red", "white"]),
    states=[1, 2, 3],
)
"""Which of three urns each ball was drawn from."""
