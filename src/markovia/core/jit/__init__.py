"""The decorators that compile a loop with Numba. `cache` keeps the machine code on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from markovia.core import progress
from markovia.core.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

IS_INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Whether `NUMBA_DISABLE_JIT` is set, so that kernels run as Python."""
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {**_OPTIONS, "forceinline": True, "_nrt": False}
"""For the overloads that kernels call."""
_compilations = progress.Series()


def _compiled(function: Function, is_lean: bool, **options: Any) -> Function:
    if IS_INTERPRETED:  # Compiled code overflows and divides by zero without a warning.
        return np.errstate(all="ignore")(function)
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled.compile = _compilations.call()(compiled.compile)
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


def summing_kernel(function: Function) -> Function:
    """A `lean_kernel` whose sums may be taken in any order, so that their loops are vectorised."""
    return _compiled(function, True, _nrt=False, fastmath={"reassoc", "contract"})


def allocating_kernel(function: Function) -> Function:
    """A `kernel` that makes arrays and calls lean kernels. It loads as fast as they do."""
    return _compiled(function, True)


def spliced(function: Function) -> Function:
    """A step that allocates. Python runs it as it is, and a kernel compiles it as its own lines."""
    # Numba inlines what has these attributes of a dispatcher, and then need not compile it alone.
    vars(function).update(py_func=function, targetoptions={"inline": "always"})
    return cast(Function, register_jitable(function))


def inlined(function: Function) -> Function:
    """A step that lean kernels share. It is compiled into each of them."""
    return cast(Function, register_jitable(**INLINED)(function))
