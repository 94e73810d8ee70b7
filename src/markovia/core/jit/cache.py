"""Compiled kernels on disk: one file for each key, and any failure is a miss.

Numba's own cache misses an edit to a callee in another file, and its index can come to point at
the wrong code if a write fails or two processes write at once. Its private modules are imported
only where they are used, so that a release which moves them costs nothing but the cache.
"""

import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np

from markovia.core import progress

MAX_FILES = 1000
"""In one folder. Other processors and versions may share it, so their files go only by age."""
SUFFIX = ".kernel"
_SETTINGS = (
    "BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "DEBUGINFO_DEFAULT", "DEBUG_NRT", "ENABLE_AVX",
    "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML",
)  # fmt: skip
"""Those of `numba.config` that change the machine code."""
_IMPORT = re.compile(r"\n(?:from ([\w.]+) )?import (\([^)]*\)|.*)")


class _Source(NamedTuple):
    spec: Any
    """The module's `__spec__`, which a reload replaces."""
    digest: str
    imports: list[str]
    """Every name that its top-level imports might give to a module."""


_sources: dict[str, _Source] = {}


def _digest(*parts: Any) -> str:
    return sha256(repr(parts).encode()).hexdigest()


def _source(namespace: dict[str, Any]) -> _Source:
    """Read once for each import, since a later edit does not change the code that is running."""
    file, spec = namespace["__file__"], namespace["__spec__"]
    if file not in _sources or _sources[file].spec is not spec:
        text, imports = "\n" + Path(file).read_text("utf-8"), []
        for parent, listed in _IMPORT.findall(text):
            names = re.findall(r"[\w.]+", listed)
            if parent:
                parent = resolve_name(parent, namespace["__package__"])
                names = [parent, *(f"{parent}.{name}" for name in names)]
            imports += names
        _sources[file] = _Source(spec, sha256(text.encode()).hexdigest(), imports)
    return _sources[file]


def _sources_digest(namespace: dict[str, Any]) -> str:
    """Of a module and all that it imports from its own package: its callees and its constants."""
    package = sys.modules.get(namespace["__name__"].partition(".")[0])
    home = f"{Path(getattr(package, '__file__', None) or namespace['__file__']).parent}{os.sep}"
    sources, seen = [_source(namespace)], {namespace["__name__"]}
    for source in sources:
        for name in (sys.modules.keys() & source.imports) - seen:
            seen.add(name)
            imported = getattr(sys.modules[name], "__dict__", {})
            if (imported.get("__file__") or "").startswith(home):
                sources.append(_source(imported))
    return _digest(*sorted(source.digest for source in sources))


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the file's name, so that sound code under another key is a miss too."""
    return sha256(path.name.encode() + payload).digest()


class KernelCache:
    """What a Numba dispatcher asks for code before it compiles, and hands the code to afterwards.

    Args:
        options: those that the function is compiled with.
        is_lean: load without importing all of Numba's compiler and SciPy, which takes 0.4 s.
        null_cache: the dispatcher's own, which keeps nothing, and answers any other request.
    """

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], is_lean: bool, null_cache: Any
    ) -> None:
        self._null_cache, self._is_lean = null_cache, is_lean
        from numba.core.caching import CompileResultCacheImpl

        if function.__closure__:
            raise ValueError("the code of a closure depends on more than its sources")
        self._codec = CompileResultCacheImpl(function)
        self.cache_path = self._codec.locator.get_cache_path()
        self._name = re.sub("[<>]", "", f"{function.__module__}.{function.__qualname__}-")
        self._version = f"{self._name}{_sources_digest(function.__globals__)[:16]}-"
        # The order of a set changes from one process to the next.
        settled = {name: sorted(x) if isinstance(x, set) else x for name, x in options.items()}
        self._definition = function.__code__.co_firstlineno, settled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null_cache, name)

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return self._load(*arguments, **keywords)
        progress.report(progress.COMPILING)
        return None

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        with suppress(Exception):
            self._save(*arguments, **keywords)

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        processor, types = codegen.magic_tuple(), list(map(str, signature))
        key = _digest(self._definition, types, processor, versions, settings)
        return Path(self.cache_path, f"{self._version}{key[:16]}{SUFFIX}")

    def _load(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        content, size = path.read_bytes(), sha256().digest_size
        if content[:size] != _checksum(path, content[size:]):
            raise ValueError(f"{path} is damaged")
        if self._is_lean:
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
        else:
            context.refresh()
        return self._codec.rebuild(context, pickle.loads(content[size:]))

    def _save(self, signature: Any, compiled: Any) -> None:
        from numba.core.serialize import dumps

        if not self._codec.check_cachable(compiled):
            return
        path, payload = self._path(signature, compiled.codegen), dumps(self._codec.reduce(compiled))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._prune()
        # The temporary file has the suffix too, so that one left by a killed process is pruned.
        draft = path.with_name(f"{self._version}{os.urandom(8).hex()}.draft{SUFFIX}")
        try:
            draft.write_bytes(_checksum(path, payload) + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _prune(self) -> None:
        """Remove this kernel's code for other sources, then the oldest files beyond the limit."""
        kept = []
        for path in Path(self.cache_path).glob(f"*{SUFFIX}"):
            with suppress(OSError):  # Another process may be pruning too.
                if path.name.startswith(self._name) and not path.name.startswith(self._version):
                    path.unlink()
                else:
                    kept.append((path.stat().st_mtime, path))
        for _, path in sorted(kept, reverse=True)[MAX_FILES - 1 :]:
            with suppress(OSError):
                path.unlink()
