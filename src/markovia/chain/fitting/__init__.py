"""Maximum-likelihood estimation of chains.

In discrete time the sufficient statistics are n-gram counts (`counting`, with `ngrams` and
`histogram`). From them, `estimation` fits a chain, and `assessment` tests its order and
homogeneity. `events` fits rates in continuous time. `results` holds what the two fits return.
"""
