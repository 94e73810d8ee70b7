"""`markovia update`: online EM along a file or a live feed."""

import time
from collections import defaultdict
from typing import Any

import markovia as mk
from markovia.cli.hmm.inputs import load_hmm
from markovia.cli.hmm.watch import SECONDS_BETWEEN_SAVES, show_each_note_once
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import parse_frozen
from markovia.cli.printing import print_result
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.errors import ObservationError
from markovia.data.copies import concatenate
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format


def command(
    model: str,
    file: str = "-",
    /,
    *,
    half_life: float | None = None,
    frozen: list[str] | None = None,
    batch: int = 200,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Learn from new rows by online EM, in one pass and in constant memory.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The new rows; standard input by default.
        half_life: For a feed that drifts, how many later observations of the same state make one
            count half. By default the model converges.
        frozen: The parameters to hold fixed, such as means or "transitions[a, b]".
        batch: The rows of a sequence that make one E step; 200 by default.
        output: Keep the updated model here, as the rows come. It may be the model's own file.
    """
    from markovia.cli.hmm.feed import Feed

    check_format(output, "a model", ".json")
    check_writable(output, file)
    hmm, saved = load_hmm(model)
    settings = hmm, half_life, parse_frozen(frozen, hmm) if frozen else None
    size, feed = whole_number(batch, "--batch", 1), Feed(file, reading, hmm, saved)
    learner, due = _Learner(*settings, None), time.monotonic() + SECONDS_BETWEEN_SAVES
    show_each_note_once()
    try:
        for rows in feed.batches(keep_going=False, is_continued=False):
            if rows.problem:
                raise ValueError(rows.problem)
            if rows.n_repeated or not learner.n_rows:
                learner = _Learner(*settings, feed.step)
            learner.add(rows, feed.is_clock, size)
            if output and time.monotonic() > due and not feed.is_whole:
                mk.save(learner.em.model, output, reading=saved)
                due = time.monotonic() + SECONDS_BETWEEN_SAVES
    except KeyboardInterrupt:
        if feed.is_whole:
            raise
    for name in list(learner.waiting):
        learner.learn(name)
    updated = learner.em.model
    if output:
        mk.save(updated, output, reading=saved)
    record = {"n_rows": learner.n_rows, "states": updated.states} | updated.parameters()
    print_result(record, f"{updated}\n\nUpdated from {learner.n_rows:,} rows")


class _Learner:
    """Gathers each sequence's rows into batches, since an E step on one row cannot smooth."""

    def __init__(self, model: "mk.HMM", half_life: Any, frozen: Any, step: str | None) -> None:
        self.em = mk.OnlineEM(model, half_life, frozen, step=step or "auto")
        self.waiting: dict[str, list[tuple[mk.Sequences, Any, int]]] = defaultdict(list)
        """Each part, with its source and its first step there."""
        self.n_rows, self.last_times = 0, dict[str, Any]()

    def add(self, rows: Any, is_clock: bool, size: int) -> None:
        data, names = rows.sequences(is_clock, self.last_times.get)
        data = data.replace(source_rows=None)
        for name, first, stop in zip(names, data.offsets[:-1], data.offsets[1:], strict=True):
            self.last_times[name] = None if data.times is None else data.times[stop - 1]
            for at in range(first, stop, size):
                self.waiting[name].append((data.slice(at, min(at + size, stop)), rows.source, at))
                if sum(part.n_steps for part, _, _ in self.waiting[name]) >= size:
                    self.learn(name)
                    progress.report(f"Learning from row {self.n_rows + at:,}", at, data.n_steps)
        self.n_rows += data.n_steps

    def learn(self, name: str) -> None:
        parts = self.waiting.pop(name)
        try:
            self.em.update(concatenate([part for part, _, _ in parts]), name=name)
        except ObservationError as error:
            steps = [(source, at + i) for part, source, at in parts for i in range(part.n_steps)]
            source, step = steps[error.step]
            with source.locating():
                raise error.at(step, "") from None
