"""A model joined with data, for the layers that decode it, score it or learn from it.

`encoding` checks the data once and builds the engine's trellis. `e_step` is the E step, and
`sources` gives it to EM wherever the data lies.
"""
