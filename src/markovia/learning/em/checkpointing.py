"""What surrounds the runs of one fit: its checkpoint, and the best of them at a Ctrl-C."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from markovia.hmm.model import HMM
from markovia.inference.sources import Source

if TYPE_CHECKING:
    from markovia.learning.em.checkpoints import Checkpoint
    from markovia.learning.em.driver import EMRun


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


class Overseer:
    def __init__(self, journal: "Checkpoint | None") -> None:
        self.journal = journal
        self.runs: WeakSet[EMRun] = WeakSet()
        self.source: Source | None = None

    def enrol(self, run: "EMRun") -> None:
        """Scores on a sample cannot be compared with those on the data that follows it."""
        if run.source is not self.source:
            self.source = run.source
            self.runs.clear()
        self.runs.add(run)

    def best(self) -> HMM | None:
        def rank(run: "EMRun") -> tuple[bool, float]:
            return run.point.totals is None or not run.diagnosis().collapsed.any(), run.objective

        return max(self.runs, key=rank).model if self.runs else None


_overseer = ContextVar[Overseer | None]("overseer", default=None)


@contextmanager
def checkpointing(checkpoint: str | os.PathLike[str] | None) -> Iterator[None]:
    """The context of one fit."""
    journal = None
    if checkpoint is not None:
        from markovia.learning.em.checkpoints import Checkpoint

        journal = Checkpoint(checkpoint)
    mark = _overseer.set(overseer := Overseer(journal))
    try:
        yield
    except KeyboardInterrupt:
        if (model := overseer.best()) is None:
            raise
        raise Interrupted(model) from None
    finally:
        _overseer.reset(mark)
        if journal is not None:
            journal.save()


def enrol(run: "EMRun") -> None:
    """Count a new run among the present fit's."""
    if (overseer := _overseer.get()) is not None:
        overseer.enrol(run)


def recalled(source: Source, model: HMM, kind: str, find: Callable[[], Any]) -> Any:
    """`find()`, unless the present fit's checkpoint knows it. See `Checkpoint.recalled`."""
    if (overseer := _overseer.get()) is None or overseer.journal is None:
        return find()
    return overseer.journal.recalled(source, model, kind, find)
