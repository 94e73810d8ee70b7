"""Hidden semi-Markov models (HSMMs), whose sojourn times have their own distribution.

semi_markov  the expanded states, and sojourn times given by a table
parametric   Poisson and negative binomial sojourn times
"""
