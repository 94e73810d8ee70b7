"""The decorators that compile a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from markovia.core.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {**OPTIONS, "forceinline": True, "_nrt": False}
"""For the overloads that kernels call."""


def _compiled(function: Function, is_lean: bool, **options: Any) -> Function:
    compiled = numba.njit(**OPTIONS, **options)(function)
    # With no writable folder, or a Numba whose hooks have moved, each process compiles for itself.
    with suppress(Exception):
        compiled._cache = KernelCache(function, options, is_lean, compiled._cache)
    return cast(Function, compiled)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter lock."""
    return _compiled(function, False, **options)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing. It counts no references, and compiles much faster."""
    return _compiled(function, True, _nrt=False)
