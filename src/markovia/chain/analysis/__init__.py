"""What follows from a chain's matrix, as plain functions of arrays, one topic a file.

For both kinds of time, on a `transition_graph`: `stationary`, `hitting` and `passage`. Also
`powers` (discrete time), `uniformisation` (continuous time), `mixing`, `transformations` (reversal
and lumping), `discounting` and `pagerank`. The terms are those of Norris (1997), Markov Chains.
"""
