"""The hidden Markov model. `model` is the class; each other file works out some of its methods."""
