"""Checkpointing: what lets a fit that is stopped resume, or hand back its best model so far.

A fit runs inside `checkpointing`. The EM driver reports each new run to `register_run`, and makes
each pass over the data through `cached`. Outside that context, neither keeps anything.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from markovia.hmm.model import HMM
from markovia.inference.sources import Source

if TYPE_CHECKING:
    from markovia.learning.em.checkpoint_file import CheckpointFile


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


class _Run(Protocol):
    """What is needed here of an `EMRun`."""

    source: Source

    @property
    def current(self) -> Any: ...
    def diagnosis(self) -> Any: ...


class _FitInProgress:
    def __init__(self) -> None:
        self.file: CheckpointFile | None = None
        self.runs: WeakSet[_Run] = WeakSet()
        self.source: Source | None = None


_current = ContextVar[_FitInProgress | None]("fit_in_progress", default=None)


@contextmanager
def checkpointing(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """The context of one fit, with a checkpoint file if there is a `path`."""
    fit = _FitInProgress()
    if path is not None:
        from markovia.learning.em.checkpoint_file import CheckpointFile

        fit.file = CheckpointFile(path)
    token = _current.set(fit)
    try:
        yield
    except KeyboardInterrupt:
        if not (runs := list(fit.runs)):
            raise
        raise Interrupted(max(runs, key=_rank).current.model) from None
    finally:
        _current.reset(token)
        if fit.file is not None:
            fit.file.save()


def _rank(run: _Run) -> tuple[bool, float]:
    """A run that is known to have collapsed comes below all others, whatever its objective."""
    return (
        run.current.statistics is None or not run.diagnosis().collapsed.any(),
        run.current.objective,
    )


def register_run(run: _Run) -> None:
    """Count a new run among the current fit's."""
    if (fit := _current.get()) is not None:
        if run.source is not fit.source:  # Objectives on a sample and on all the data differ.
            fit.source = run.source
            fit.runs.clear()
        fit.runs.add(run)


def cached(source: Source, model: HMM, kind: str, compute: Callable[[], Any]) -> Any:
    """`compute()`, unless the current fit's checkpoint has it. See `CheckpointFile.cached`."""
    if (fit := _current.get()) is None or fit.file is None:
        return compute()
    return fit.file.cached(source, model, kind, compute)
