"""The compiled engine: the algorithms of `engine/reference.py`, on every SIMD lane and every core.

`plan` cuts sequences into subsequences, one to a lane, and packs them into blocks. `blocks` runs
the `kernels` on one block, and guards against underflow. `passes` joins the subsequences again.
In this package, "states" are the expanded states.
"""
