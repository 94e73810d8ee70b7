"""The decorators that compile a loop, and the disk cache behind them."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from markovia.core import progress

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {**OPTIONS, "forceinline": True, "_nrt": False}
"""For the overloads that kernels call."""


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache watches only the kernel's own file; this one watches its callees' too."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        folder = Path(inspect.getfile(self._py_func)).parent
        return super()._index_key(signature, codegen), _digest(folder)

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = self._load(signature, context)
        if found is None:
            progress.report(progress.COMPILING)
        return found

    def _load(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, context)


class _LeanCache(_FolderCache):
    """Loads without first importing all of Numba's compiler and SciPy, which takes 0.4 s."""

    def _load(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compiled(function: Function, store: type[_FolderCache], **options: Any) -> Function:
    compiled = numba.njit(**OPTIONS, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        compiled._cache = store(function)
    return cast(Function, compiled)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter lock."""
    return _compiled(function, _FolderCache, **options)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing. It counts no references, and compiles much sooner."""
    return _compiled(function, _LeanCache, _nrt=False)
