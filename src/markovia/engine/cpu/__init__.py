"""The compiled engine: the algorithms of `engine/reference.py`, on every SIMD lane and every core.

The operations: `forward.py`, `forward_backward.py`, `counts.py` (the E step) and `viterbi.py`.

- `plan.py` cuts sequences into subsequences, one to a lane, and packs them into blocks.
- `blocks.py` loads a block and runs the recursion on it. `on_block` there guards against underflow.
- `passes.py` and `boundaries.py` guess, check and repair the messages between subsequences.
- `kernels/` has the loops, and `simd/` the vector operations and semirings that they use.

In this package, "states" are the expanded states.
"""
