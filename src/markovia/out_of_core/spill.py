"""Things set aside on this machine's disk, so that they take no memory between uses."""

import pickle
import threading
from collections.abc import Callable, Hashable
from tempfile import TemporaryFile
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")

_shelves: dict[str, "Shelf"] = {}


class Shelf:
    """A temporary file with no name, which therefore cannot outlive its process."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._places: dict[Hashable, int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __setitem__(self, key: Hashable, item: Any) -> None:
        with self._lock:
            place = self._file.seek(0, 2)
            _Packer(self._file, 5).dump(item)
            self._places[key] = place

    def __getitem__(self, key: Hashable) -> Any:
        with self._lock:
            self._file.seek(self._places[key])
            return pickle.load(self._file)

    def __del__(self) -> None:
        self._file.close()

    def kept(self, key: Hashable, make: Callable[[], Item]) -> Item:
        """What is under `key`, which is made if it is not there yet."""
        if key in self:
            found: Item = self[key]
        else:
            self[key] = found = make()
        return found


def shelf(token: str) -> Shelf:
    """This process's shelf of that name. Each worker of a cluster has its own."""
    return _shelves.get(token) or _shelves.setdefault(token, Shelf())


def clear(token: str) -> None:
    """Give back a shelf's room."""
    _shelves.pop(token, None)


class _Packer(pickle.Pickler):
    """Symbols take a byte each, not eight, and come back much sooner for it."""

    def reducer_override(self, item: Any) -> Any:
        if type(item) is not np.ndarray or item.size < 4096:
            return NotImplemented
        if item.dtype == object:
            places: dict[Any, int] = {}
            codes = np.array([places.setdefault(cell, len(places)) for cell in item.flat])
            return np.take, (np.fromiter(places, object), codes.reshape(item.shape))
        if item.dtype == np.int64:
            narrow = np.min_scalar_type(min(int(item.min()), -1 - int(item.max())))
            if narrow.itemsize < 8:
                return np.asarray, (item.astype(narrow), np.int64)
        return NotImplemented
