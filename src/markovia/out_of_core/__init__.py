"""Inference and EM on data that is handled one chunk at a time, with the results of the whole.

- `chunks`: data cut into chunks, and the runner that maps a function over them.
- `messages`: chunked message passing, which finds the boundary messages between chunks.
- `inference`: likelihoods, state probabilities and paths, given those messages.
- `source`: the E step, summed over chunks.
- `spill`: the cache on disk that holds parsed and encoded chunks.
- `scan/`: chunks read from files. `dask/`: chunks kept and worked on by a cluster.
"""
