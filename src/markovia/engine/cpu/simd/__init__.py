"""SIMD vectors for Numba kernels: one instruction works on several lanes at once.

A kernel is written in `operations` and `tiles`, on numbers of one of the three `semirings`.
`intrinsics` expands each operation into the LLVM instructions of `vectors`, or under
`NUMBA_DISABLE_JIT` evaluates it with the NumPy of `interpreted`.
"""
