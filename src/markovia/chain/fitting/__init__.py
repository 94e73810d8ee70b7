"""Maximum-likelihood estimation of chains from their counts, and tests of their order."""
