"""Checkpointing: what lets a fit that is stopped resume, or hand back its best model so far.

A fit runs inside `checkpointing`. The EM driver reports its runs to `register_runs`, and makes
each pass over the data through `cached`. Outside that context, neither keeps anything.

A fit is determined by its seed and by the results of its E steps, which take nearly all its time.
So the file is a cache of those: a fit resumes by starting again, and neither the search nor the
EM driver has any state to save. The first E step on any data is always computed afresh, and its
result identifies the *trace*, the part of the cache that belongs to that data.
"""

import hashlib
import json
import math
import os
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

import numpy as np

from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.io.atomic import check_writable, remove_drafts, replacing
from markovia.io.serialisation import from_json, to_json

FORMAT = "markovia checkpoint 3"
MIN_INTERVAL = 1.0
"""The seconds between two writes."""
MAX_OVERHEAD = 0.05
"""The proportion of a fit's time that writing may take."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `model` is the best so far, and `initial=` can go on from it.

    It is still a `KeyboardInterrupt`, so a loop of fits stops.

    >>> from markovia.examples.textbook import urns
    >>> try:
    ...     raise Interrupted(urns)
    ... except Interrupted as stop:
    ...     stop.model.n_states
    3
    """

    def __init__(self, model: HMM) -> None:
        super().__init__(model)
        self.model = model

    def __str__(self) -> str:
        return "the best model so far is this exception's .model; at a prompt, sys.last_value.model"


class _Runs(Protocol):
    """What is needed here of `EMRuns`."""

    stack: Any

    def best(self) -> tuple[tuple[bool, float], HMM]: ...


class _FitInProgress:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.file = None if path is None else CheckpointFile(path)
        self.source: Source | None = None
        self.runs: WeakSet[_Runs] = WeakSet()


_current = ContextVar[_FitInProgress | None]("fit_in_progress", default=None)


@contextmanager
def checkpointing(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """The context of one fit, with a checkpoint file if there is a `path`."""
    token = _current.set(fit := _FitInProgress(path))
    try:
        yield
    except KeyboardInterrupt:
        if not (candidates := [runs.best() for runs in fit.runs]):
            raise
        raise Interrupted(max(candidates, key=lambda each: each[0])[1]) from None
    finally:
        _current.reset(token)
        if fit.file is not None:
            fit.file.save()


def register_runs(runs: _Runs) -> None:
    """Count new runs among the current fit's."""
    if (fit := _current.get()) is not None:
        if runs.stack.source is not fit.source:  # Objectives on a sample and on all data differ.
            fit.source, fit.runs = runs.stack.source, WeakSet()
        fit.runs.add(runs)


def cached(source: Source, parameters: Floats, kind: str, compute: Callable[[], Any]) -> Any:
    """`compute()`, unless the checkpoint has it. See `CheckpointFile.cached`."""
    if (fit := _current.get()) is None or fit.file is None:
        return compute()
    return fit.file.cached(source, parameters, kind, compute)


class _Entry(NamedTuple):
    structure: str
    """One result as JSON, in which each array is a slice of `numbers`."""
    numbers: Floats


_Trace = dict[str, _Entry]
"""The results on one set of data, by a hash of the model, in the order of their computation."""


class CheckpointFile:
    """The traces on disk: a NumPy archive of a JSON index, and all their numbers in one array."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().resolve()
        check_writable(self._path)
        self._traces = _read(self._path) if self._path.exists() else []
        self._trace_of: dict[Source, _Trace] = {}
        self._due, self._is_saved = time.monotonic() + MIN_INTERVAL, True
        remove_drafts(self._path)

    def cached(
        self, source: Source, parameters: Floats, kind: str, compute: Callable[[], Any]
    ) -> Any:
        """The result of `compute`, which is some `kind` of pass over `source` with `parameters`."""
        key = hashlib.sha256(kind.encode() + parameters.tobytes()).hexdigest()[:32]
        if key not in (trace := self._trace_of.get(source, {})):
            entry = _flatten(compute())
            if not trace:
                trace = self._trace_of[source] = self._trace_starting_with(key, entry)
            if trace.setdefault(key, entry) is entry:
                self._is_saved = False
            if time.monotonic() > self._due:
                self.save()
        # A new result is restored too, so that a resumed fit goes on from the very same arrays.
        return _restore(trace[key])

    def _trace_starting_with(self, key: str, entry: _Entry) -> _Trace:
        for trace in self._traces:
            first_key, (structure, numbers) = next(iter(trace.items()))
            is_alike = (first_key, structure) == (key, entry.structure)
            if is_alike and np.allclose(numbers, entry.numbers, 1e-11, 1e-9, equal_nan=True):
                return trace
        self._traces.append({key: entry})
        return self._traces[-1]

    def save(self) -> None:
        """Bring the file up to date, atomically."""
        if self._is_saved:
            return
        began, ids = time.monotonic(), dict[str, int]()
        traces = [
            [(key, ids.setdefault(e.structure, len(ids)), len(e.numbers)) for key, e in t.items()]
            for t in self._traces
        ]
        index = json.dumps({"format": FORMAT, "structures": list(ids), "traces": traces}).encode()
        numbers = np.concatenate([e.numbers for trace in self._traces for e in trace.values()])
        with replacing(self._path, unnamed=True) as draft, draft.open("wb") as file:
            np.savez(file, index=np.frombuffer(index, np.uint8), numbers=numbers)
        now, self._is_saved = time.monotonic(), True
        self._due = now + max(MIN_INTERVAL, (now - began) / MAX_OVERHEAD)


def _read(path: Path) -> list[_Trace]:
    with suppress(ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile):
        with path.open("rb") as file:
            arrays = np.load(file, allow_pickle=False)
            index, numbers = json.loads(arrays["index"].tobytes()), arrays["numbers"]
        if index["format"] == FORMAT:
            ends = np.cumsum([size for trace in index["traces"] for _, _, size in trace])
            slices = iter(np.split(numbers, ends))
            return [
                {key: _Entry(index["structures"][at], next(slices)) for key, at, _ in trace}
                for trace in index["traces"]
            ]
    raise ValueError(
        f"{path} is not a checkpoint of this version, and would be lost; name another file"
    )


def _flatten(result: Any) -> _Entry:
    leaves: list[Floats] = []

    def describe(item: Any) -> tuple[str, Mapping[str, Any]] | None:
        if isinstance(item, np.ndarray | float):
            array = np.asarray(item)
            order: Any = "F" if array.flags.fnc else "C"
            leaves.append(array.ravel(order).astype(np.float64))
            return "slice", {"layout": " ".join([array.dtype.str, order, *map(str, array.shape)])}
        if isinstance(item, list | tuple):
            fields = {str(at): field for at, field in enumerate(item)}
        elif is_dataclass(item):
            fields = vars(item)
        else:
            return None
        return "record", {"_class": f"{type(item).__module__}:{type(item).__name__}", **fields}

    return _Entry(to_json(result, describe), np.concatenate(leaves))


def _restore(entry: _Entry) -> Any:
    rest = entry.numbers

    def next_slice(layout: Any) -> Any:
        nonlocal rest
        dtype, order, *sides = layout.split()
        shape = list(map(int, sides))
        flat, rest = rest[: math.prod(shape)], rest[math.prod(shape) :]
        array = flat.astype(dtype).reshape(shape, order=order)
        return array if shape else array.item()

    constructors: dict[str, Callable[..., Any]] = {"slice": next_slice, "record": _record}
    return from_json(json.loads(entry.structure), constructors.__getitem__)


def _record(_class: str, **fields: Any) -> Any:
    """A list, a tuple or a dataclass that adds. Its class is neither imported nor called."""
    module, name = _class.split(":")
    kind: Any = getattr(sys.modules.get(module), name, None)
    if kind is list:
        return list(fields.values())
    if isinstance(kind, type) and issubclass(kind, tuple):
        return tuple.__new__(kind, fields.values())
    if not (isinstance(kind, type) and is_dataclass(kind) and hasattr(kind, "__add__")):
        raise ValueError(f"a checkpoint cannot hold statistics of the type {name}")
    vars(record := object.__new__(kind)).update(fields)
    return record
