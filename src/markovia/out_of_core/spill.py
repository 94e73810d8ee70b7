"""The spill cache: objects pickled to this machine's disk, to take no memory between uses."""

import pickle
import threading
from collections.abc import Callable, Hashable
from tempfile import TemporaryFile
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")


class SpillCache:
    """A mapping in a temporary file that has no name, and so cannot outlive its process."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._positions: dict[Hashable, int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._positions

    def __setitem__(self, key: Hashable, item: Any) -> None:
        with self._lock:
            position = self._file.seek(0, 2)
            _NarrowingPickler(self._file, 5).dump(item)
            self._positions[key] = position

    def __getitem__(self, key: Hashable) -> Any:
        with self._lock:
            self._file.seek(self._positions[key])
            return pickle.load(self._file)

    def __del__(self) -> None:
        self._file.close()

    def get_or_make(self, key: Hashable, make: Callable[[], Item]) -> Item:
        """The item under `key`, which is made and stored if it is not there yet."""
        if key in self:
            item: Item = self[key]
        else:
            self[key] = item = make()
        return item


_caches: dict[str, SpillCache] = {}


def cache(name: str) -> SpillCache:
    """This process's cache of that name. Each worker of a cluster has its own."""
    return _caches.get(name) or _caches.setdefault(name, SpillCache())


def clear(name: str) -> None:
    """Free the disk space of a cache."""
    _caches.pop(name, None)


class _NarrowingPickler(pickle.Pickler):
    """Stores symbols and small integers in a byte each, not eight, which also reads faster."""

    def reducer_override(self, item: Any) -> Any:
        if type(item) is not np.ndarray or item.size < 4096:
            return NotImplemented
        if item.dtype == object:
            code_of: dict[Any, int] = {}
            codes = np.array([code_of.setdefault(cell, len(code_of)) for cell in item.flat])
            if len(code_of) < item.size:  # The distinct cells come back here, and are left alone.
                return np.take, (np.fromiter(code_of, object), codes.reshape(item.shape))
        if item.dtype == np.int64:
            narrow = np.min_scalar_type(min(int(item.min()), -1 - int(item.max())))
            if narrow.itemsize < 8:
                return np.asarray, (item.astype(narrow), np.int64)
        return NotImplemented
