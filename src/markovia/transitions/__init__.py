"""Transition operators: the models of how the hidden state changes. `base` has the protocol."""
