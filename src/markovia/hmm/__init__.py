"""The hidden Markov model, its questions and their results. `model` gathers the topics."""
