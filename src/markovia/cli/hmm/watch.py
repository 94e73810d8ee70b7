"""`markovia watch`: filter a live feed, line by line."""

import csv
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import markovia as mk
from markovia.cli.hmm.inputs import Unknown, load_hmm
from markovia.cli.options import DEFAULT_READ_OPTIONS, ReadOptions
from markovia.cli.printing import print_note, to_json, wants_json
from markovia.io.atomic import check_writable
from markovia.io.streams import name_of, stream_lines

_SECONDS_BETWEEN_SAVES = 1.0


def command(
    model: str,
    file: str = "-",
    /,
    *,
    lag: int = 0,
    decode: bool = False,
    forecast: bool = False,
    state: str | None = None,
    keep_going: bool = False,
    unknown: Unknown = "error",
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Follow a live feed: for each line that comes in, write one out at once.

    Args:
        model: A model file. It remembers --columns and --by.
        file: Lines of CSV, with or without a header, or of JSON; standard input by default.
        lag: Add the probabilities of the row so many lines back, given the rows since.
        decode: Add the states of the best path that have just become certain.
        forecast: Add the next observation's mean, or the probability of each symbol.
        state: Keep the filter in this file, and go on from it if it exists.
        keep_going: Report a bad or impossible line, and take it as missing, rather than stop.
        unknown: Whether a symbol that the model lacks is an error (the default), missing, or
            rare, which gives it the model's probability of a rare symbol.
    """
    from markovia.cli.hmm.feed import Feed, load_streams, save_streams

    check_writable(state, model, file)
    hmm, saved = load_hmm(model)
    if forecast and hmm.covariates:
        raise ValueError("--forecast needs the next values of the covariates, which a feed lacks")
    feed = Feed(hmm, reading, saved, name_of(file))
    fresh = mk.Stream(hmm, lag, decode, unknown=unknown)
    streams, added = load_streams(state, fresh), _headings(fresh, forecast)
    due = time.monotonic() + _SECONDS_BETWEEN_SAVES
    with _DeferredInterrupt() as interrupt:
        try:
            for number, line in enumerate(stream_lines(file, reading.encoding), 1):
                with interrupt.held():
                    if (row := feed.row(line, number)) is None:
                        if feed.header_line == number and not wants_json():
                            _write([*feed.names, *added], feed.separator)
                        continue
                    if feed.header_line is None and not (streams or wants_json() or feed.is_json):
                        print_note(f"Adding {', '.join(added)}")
                    if row.sequence not in streams:
                        streams[row.sequence] = mk.Stream(hmm, lag, decode, unknown=unknown)
                    values = _results(streams[row.sequence], feed, row, keep_going, forecast)
                    if wants_json() or feed.is_json:
                        print(to_json(feed.record(row, added, values)), flush=True)
                    else:
                        _write([*row.cells, *feed.as_cells(values)], feed.separator)
                    if state and time.monotonic() > due:
                        save_streams(state, streams)
                        due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        finally:
            if state and streams:
                save_streams(state, streams)


def _results(
    stream: "mk.Stream", feed: Any, row: Any, keep_going: bool, forecast: bool
) -> list[Any]:
    """Update the stream with a row, and return the cells to add to it."""
    try:
        update = feed.update(stream, row)
    except ValueError as error:
        if not keep_going:
            raise
        print_note(f"note: {error}")
        try:
            update = stream.update(None, feed.covariates(row))._replace(surprise=float("inf"))
        except ValueError:  # Without its covariates, the step cannot be taken at all.
            return [None] * len(_headings(stream, forecast))
    return _cells(stream, update, forecast)


def _headings(stream: "mk.Stream", forecast: bool) -> list[str]:
    model = stream.model
    names = ["likeliest_state", *(f"p_{state}" for state in model.states), "surprise"]
    names += [f"lagged_{state}" for state in model.states if stream.lag]
    names += ["decided"] * stream.decodes
    if forecast and hasattr(model.emissions, "symbols"):
        names += [f"next_{symbol}" for symbol in model.emissions.symbols]
    elif forecast:
        columns = model.columns or range(model.emissions.n_columns)
        names += [f"next_{column}" for column in columns] if len(columns) > 1 else ["next_mean"]
    return names


def _cells(stream: "mk.Stream", update: "mk.Update", forecast: bool) -> list[Any]:
    model, filtered = stream.model, update.probabilities
    cells = [model.states[filtered.argmax()], *filtered.tolist(), update.surprise + 0.0]
    if stream.lag:
        cells += update.smoothed[0].tolist() if len(update.smoothed) else [None] * len(filtered)
    cells += [update.decided.tolist()] * stream.decodes
    if forecast and hasattr(model.emissions, "symbols"):
        cells += stream.forecast().symbol_probabilities[0].tolist()
    elif forecast:
        try:
            cells += stream.forecast().mean.ravel().tolist()
        except ValueError:  # An autoregression has none until it has seen its lags.
            cells += [None] * model.emissions.n_columns
    return cells


def _write(cells: list[Any], separator: str) -> None:
    csv.writer(sys.stdout, delimiter=separator, lineterminator="\n").writerow(cells)
    sys.stdout.flush()


class _DeferredInterrupt:
    """Makes Ctrl-C, or a request to terminate, wait for the line in hand to be written."""

    is_held = is_pending = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        self.previous = {number: signal.signal(number, self._stop) for number in signals}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)

    def _stop(self, *_: object) -> None:
        if self.is_pending or not self.is_held:
            raise KeyboardInterrupt
        self.is_pending = True

    @contextmanager
    def held(self) -> Iterator[None]:
        self.is_held = True
        yield
        self.is_held = False
        if self.is_pending:
            raise KeyboardInterrupt
