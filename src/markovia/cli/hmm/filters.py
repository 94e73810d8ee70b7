"""The filter of each sequence that `markovia watch` follows, and the cells that it adds."""

import datetime
from collections import defaultdict, deque
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from markovia.cli.hmm.feed import Batch
from markovia.cli.printing import print_note
from markovia.core.errors import ObservationError
from markovia.data.sequences import Sequences
from markovia.data.time.order import falls, sequence_numbers
from markovia.hmm.model import HMM
from markovia.io.tables.reading import TableData
from markovia.saving.models import load_with_reading, save
from markovia.streaming.stream import Stream
from markovia.streaming.watched import Watched
from markovia.streaming.wear import WearStream, stream_class


class Filters:
    """A stream for each sequence. The arguments are the options of `markovia watch`."""

    def __init__(
        self, followed: Any, lag: int, decode: bool, forecast: bool, unknown: str, keep_going: bool
    ) -> None:
        model: HMM = followed if isinstance(followed, HMM) else followed.hmm
        if forecast and model is not followed:
            raise ValueError("--forecast is for an HMM; a model of wear gives the remaining life")
        if forecast and model.covariates:
            raise ValueError("--forecast needs the covariates' next values, which a feed lacks")
        self.model, self.forecast, self.keep_going = model, forecast, keep_going
        self.new_stream = partial(stream_class(followed), followed, lag, decode, unknown=unknown)
        self.fresh, self.saved = self.new_stream(), Watched(followed, lag, decode, {})
        self.streams: dict[str, Stream] = {}
        self.recent_steps: dict[Stream, deque[int]] = defaultdict(lambda: deque(maxlen=lag + 1))
        self.headings = ["likeliest_state", *(f"p_{state}" for state in model.states), "surprise"]
        self.headings += [f"lagged_{state}" for state in model.states if lag] + ["decided"] * decode
        self.headings += ["remaining_life", "lower", "upper"] * (model is not followed)
        if forecast:
            columns = model.columns or range(model.emissions.n_columns)
            names = model.emissions.symbols or (columns if len(columns) > 1 else ["mean"])
            self.headings += [f"next_{name}" for name in names]

    def load(self, path: str | None) -> dict[str, Any]:
        """Go on from the state in `path`, if there is one. Returns how its times were read."""
        if path is None or not Path(path).expanduser().exists():
            return {}
        (saved, reading), advice, own = load_with_reading(path), "name another file", self.saved
        if not isinstance(saved, Watched):
            raise ValueError(f"{path} is not the state of a watch, and would be lost; {advice}")
        if (saved.model, saved.lag, saved.decode) != (own.model, own.lag, own.decode):
            raise ValueError(f"{path} was kept with another model, --lag or --decode; {advice}")
        self.saved, self.streams = saved, saved.resumed(self.fresh.unknown)
        return reading

    def save(self, path: str | None, reading: dict[str, Any]) -> None:
        if path and self.streams:
            save(Watched.of(self.streams), path, reading=reading)

    def answer(self, batch: Batch, step: str | None, is_clock: bool) -> tuple[list[Any], str]:
        """The cells to add to each row, up to one that stops the watch; and why it does."""
        if batch.problem:
            if not self.keep_going:
                return [], batch.problem
            print_note(f"note: {batch.problem}")
        if (source := batch.source) is None:
            return [self._of_bad_row(None)], ""
        if n_answered := batch.n_repeated:
            self.streams = self.saved.resumed(self.fresh.unknown)
            self.recent_steps.clear()
        data, names = batch.sequences(is_clock, lambda n: self.streams.get(n, self.fresh).time)
        for name in set(names) - self.streams.keys():
            self.streams[name] = self.new_stream(step=step or "auto")
        results, error = self._together(data, names), ""
        if results is None:
            results, error = self._one_by_one(source, data, names, n_answered)
        if batch.problem and results:
            results[-1] = self._of_bad_row(results[-1])
        return results[n_answered:], error

    def _together(self, data: Sequences, names: list[str]) -> list[Any] | None:
        """The fast path. None, with the streams unchanged, if each row needs its own update."""
        is_plain = type(self.fresh) is Stream and not (
            self.fresh.lag or self.fresh.decodes or self.forecast
        )
        goes_back = data.times is not None and falls([data.times], data.offsets).any()
        if not is_plain or goes_back or data.n_steps < 20 * len(names):
            return None
        before = {name: self.streams[name].state() for name in names}
        parts = zip(
            names,
            starmap(data.replace(source_rows=None).slice, pairwise(data.offsets)),
            strict=True,
        )
        try:
            updates = [self.streams[name].extend(part) for name, part in parts]
        except ObservationError:
            self.streams |= {name: Stream.resume(state) for name, state in before.items()}
            return None
        filtered = data.to_source_order(np.concatenate([u.probabilities for u in updates]))
        surprises = data.to_source_order(np.concatenate([u.surprise for u in updates])) + 0.0
        states = self.model.states.take(filtered.argmax(axis=1))
        return list(zip(states.tolist(), *filtered.T.tolist(), surprises.tolist(), strict=True))

    def _one_by_one(
        self, source: TableData, data: Sequences, names: list[str], n_answered: int
    ) -> tuple[list[Any], str]:
        rows = np.arange(data.n_steps) if data.source_rows is None else data.source_rows
        sequences, values, times = (
            sequence_numbers(data.offsets),
            data.values.tolist(),
            _times(data),
        )
        results: list[Any] = [None] * data.n_steps
        # Sequences take turns as in the file, so that a bad row leaves no later one in the state.
        for step in rows[np.lexsort((rows, sequences))].argsort().tolist():
            stream, row = self.streams[names[sequences[step]]], rows[step]
            rest = {name: column[step] for name, column in data.covariates.items()}, times[step]
            try:
                results[row] = self._updated(stream, values[step], *rest)
                continue
            except ObservationError as error:
                problem = f"{error.problem.rstrip(',')}{error.hint and '; ' + error.hint}"
                problem = f"{source.table.title}, {source.table.place(row)}: {problem}"
            if not self.keep_going:
                return results[: results.index(None)], problem
            if row >= n_answered:
                print_note(f"note: {problem}")
            try:
                results[row] = self._of_bad_row(self._updated(stream, None, *rest))
            except ObservationError:  # Its time or its covariates are at fault, so it is no step.
                results[row] = self._of_bad_row(None)
        return results, ""

    def _updated(self, stream: Stream, value: Any, covariates: Any, time: Any) -> list[Any]:
        before, model = stream.n_steps, self.model
        filtered, surprise, smoothed, decided = stream.update(value, covariates, time)
        cells = [model.states[filtered.argmax()], *filtered.tolist(), surprise + 0.0]
        if stream.lag:
            # A gap releases earlier rows too, and the step that is `lag` back may have no row.
            (steps := self.recent_steps[stream]).append(stream.n_steps)
            is_due = stream.n_steps == before + 1 or stream.n_steps - stream.lag in steps
            cells += smoothed[-1].tolist() if is_due and len(smoothed) else [None] * len(filtered)
        cells += [decided.tolist()] * stream.decodes
        if isinstance(stream, WearStream):
            cells += stream.remaining_life().tolist()
        elif self.forecast and model.emissions.symbols:
            cells += stream.forecast().symbol_probabilities[0].tolist()
        elif self.forecast:
            try:
                cells += stream.forecast().mean.ravel().tolist()
            except ValueError:  # An autoregression has none until it has seen its lags.
                cells += [None] * model.emissions.n_columns
        return cells

    def _of_bad_row(self, results: Any) -> list[Any]:
        cells = list(results or [None] * len(self.headings))
        cells[1 + self.model.n_states] = float("inf")
        return cells


def _times(data: Sequences) -> list[Any]:
    """Each step's, in the type that a stream takes fastest."""
    if (times := data.times) is None:
        return [None] * data.n_steps
    if times.dtype.kind != "M":
        return list(times if times.dtype.kind == "m" else times.tolist())
    moments, zone = times.astype("M8[us]").tolist(), data.time_zone
    return [t.replace(tzinfo=datetime.UTC).astimezone(zone) if zone else t for t in moments]
