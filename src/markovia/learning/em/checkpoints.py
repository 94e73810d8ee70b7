"""A file that lets a fit go on from where it was stopped.

A fit follows from its seed and from what its E steps find, and those take nearly all its time.
So a checkpoint is a journal of E steps. A fit that resumes starts again from the beginning, and
finds each answer waiting; no search, race or leap needs to know. The first E step on any data is
always done afresh, and its result is what picks that data's pages of the journal.
"""

import hashlib
import json
import os
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.sources import Source

FORMAT = "markovia checkpoint 1"
INTERVAL = 1.0
"""The least seconds between two writings."""
SHARE = 0.05
"""The most of a fit's time that they may take."""


class Entry(NamedTuple):
    """A result taken apart: how its arrays nest, and all their numbers."""

    form: str
    numbers: Floats


class Checkpoint:
    """The E steps in a checkpoint: for each set of data, by the model that was tried on it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir() or not os.access(self.path.parent, os.W_OK):
            raise ValueError(
                f"cannot write the checkpoint {path}; name a file in a writable folder"
            )
        self.books: list[dict[str, Entry]] = _read(self.path) if self.path.exists() else []
        self._open: dict[Source, dict[str, Entry]] = {}
        self._due, self._is_saved = time.monotonic() + INTERVAL, True

    def recalled(self, source: Source, model: HMM, kind: str, find: Callable[[], Any]) -> Any:
        """What `find` gives, which is some `kind` of pass over `source` with `model`."""
        digest = hashlib.sha256(f"{kind} {model.operator.log_start(model.start).size}".encode())
        for values in model.parameters().values():
            digest.update(values.tobytes())
        key = digest.hexdigest()[:32]
        if key not in (book := self._open.get(source, {})):
            entry = _taken_apart(find())
            if not book:
                book = self._open[source] = self._book_of(key, entry)
            if book.setdefault(key, entry) is entry:
                self._is_saved = False
            if time.monotonic() > self._due:
                self.save()
        form, numbers = book[key]
        return _put_together(json.loads(form), [numbers])

    def _book_of(self, key: str, entry: Entry) -> dict[str, Entry]:
        for book in self.books:
            first_key, (form, numbers) = next(iter(book.items()))
            is_alike = (first_key, form) == (key, entry.form)
            if is_alike and np.allclose(numbers, entry.numbers, 1e-11, 1e-9, equal_nan=True):
                return book
        self.books.append({key: entry})
        self._is_saved = False
        return self.books[-1]

    def save(self) -> None:
        """Bring the file up to date. At every moment it is whole, as it was or as it will be."""
        if self._is_saved:
            return
        began, forms = time.monotonic(), dict[str, int]()
        pages = [
            [
                (key, forms.setdefault(form, len(forms)), len(own))
                for key, (form, own) in book.items()
            ]
            for book in self.books
        ]
        index = json.dumps({"format": FORMAT, "forms": list(forms), "books": pages})
        numbers = np.concatenate([entry.numbers for book in self.books for entry in book.values()])
        _write(self.path, index=np.frombuffer(index.encode(), np.uint8), numbers=numbers)
        now, self._is_saved = time.monotonic(), True
        self._due = now + max(INTERVAL, (now - began) / SHARE)


def _write(path: Path, **arrays: Any) -> None:
    """Where it can, the draft gets no name until it is complete, so even a kill leaves no part."""
    draft, nameless = path.with_name(f".{path.name}.draft"), None
    draft.unlink(missing_ok=True)
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # Not every file system has such files.
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    try:
        with draft.open("xb") if nameless is None else os.fdopen(nameless, "wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
            if nameless is not None:
                # Naming any folder's descriptor makes Python call linkat, which follows the link.
                os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path) -> list[dict[str, Entry]]:
    with suppress(ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile):
        with path.open("rb") as file:
            arrays = np.load(file, allow_pickle=False)
            index, rest = json.loads(arrays["index"].tobytes()), [arrays["numbers"]]
        if index["format"] == FORMAT:
            return [
                {key: Entry(index["forms"][form], _next(rest, size)) for key, form, size in book}
                for book in index["books"]
            ]
    raise ValueError(f"{path} is not a checkpoint, and would be lost; name another file")


def _next(rest: list[Floats], count: int) -> Floats:
    found, rest[0] = rest[0][:count], rest[0][count:]
    return found


def _taken_apart(result: Any) -> Entry:
    leaves: list[Floats] = []

    def form_of(item: Any) -> Any:
        if item is None:
            return None
        if isinstance(item, dict):
            return ["dict", list(item), *map(form_of, item.values())]
        if isinstance(item, list | tuple):
            return [type(item).__name__, type(item).__module__, *map(form_of, item)]
        if is_dataclass(item):
            return [type(item).__name__, type(item).__module__, form_of(vars(item))]
        array = np.asarray(item)
        order: Any = "F" if array.flags.fnc else "C"
        leaves.append(array.ravel(order).astype(np.float64))
        return ["array", order, array.dtype.name, array.shape]

    return Entry(json.dumps(form_of(result)), np.concatenate(leaves))


def _put_together(form: Any, rest: list[Floats]) -> Any:
    if form is None:
        return None
    kind, detail, *parts = form
    if kind == "array":
        dtype, shape = parts
        array = _next(rest, int(np.prod(shape))).astype(dtype).reshape(shape, order=detail)
        return array if shape else array.item()
    items: Iterator[Any] = (_put_together(part, rest) for part in parts)
    if kind == "dict":
        return dict(zip(detail, items, strict=True))
    if detail == "builtins":
        return list(items) if kind == "list" else tuple(items)
    # The class must be loaded already, and is never called: a file can make nothing run.
    named: Any = getattr(sys.modules.get(detail), kind, None)
    if isinstance(named, type) and issubclass(named, tuple):
        return tuple.__new__(named, items)
    if not (isinstance(named, type) and is_dataclass(named) and hasattr(named, "__add__")):
        raise ValueError(f"a checkpoint cannot hold statistics of the type {kind}")
    vars(found := object.__new__(named)).update(next(items))
    return found
