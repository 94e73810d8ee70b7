"""Hidden semi-Markov models (HSMMs), whose sojourn times have their own distribution."""
