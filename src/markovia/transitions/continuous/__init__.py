"""Transitions in continuous time: exp(Q t) over the interval between two visits."""
