"""The compiled loops of inference, each over one block of subsequences.

`recursion` is the forward, backward and Viterbi recursion, with the proof against underflow.
`products` is its step along the transitions, `smoothing` gives the posterior and the expected
transition counts, and `traceback` gives Viterbi's path. `engine.reference` has them in NumPy.
"""
