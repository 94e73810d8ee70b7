"""Inference and learning on data that arrives a row or a batch at a time.

`stream` is the filter, and `delayed` adds fixed-lag smoothing and online Viterbi decoding. Their
loops are in `kernels`, their fast emission densities in `densities`, and the rows that they
remember in `recent`. `online` is stepwise EM, and `past` its running sufficient statistics.
"""
