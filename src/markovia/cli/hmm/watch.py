"""`markovia watch`: filter a live feed, line by line."""

import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from markovia.cli.hmm.inputs import Unknown, load_hmm
from markovia.cli.options import DEFAULT_READ_OPTIONS, ReadOptions
from markovia.cli.printing import print_note, to_json, wants_json
from markovia.data.tables.formulas import escaped
from markovia.data.tables.table import unused_names
from markovia.io.atomic import check_writable
from markovia.io.tables.row_formatter import RowFormatter
from markovia.io.tables.table import FileTable

SECONDS_BETWEEN_SAVES = 1.0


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
        model: A model file. It remembers --columns, --by and --sort-by. One from markovia wear
            fit adds the remaining life, with a 90% interval.
        file: Lines of CSV, with or without a header, or of JSON; standard input by default.
        lag: Add the probabilities of the row so many steps back, given the rows since.
        decode: Add the states of the best path that have just become certain.
        forecast: Add the next observation's mean, or the probability of each symbol.
        state: Keep the filter in this file, and go on from it if it exists.
        keep_going: Report a bad or impossible line, and take it as missing, rather than stop.
        unknown: Whether a symbol that the model lacks is an error (the default), missing, or
            rare, which gives it the model's probability of a rare symbol.
    """
    from markovia.cli.hmm.feed import Feed
    from markovia.cli.hmm.filters import Filters

    check_writable(state, model, file)
    loaded, saved = load_hmm(model, or_wear=True)
    filters = Filters(loaded, lag, decode, forecast, unknown, keep_going)
    feed = Feed(file, reading, filters.model, saved | filters.load(state))
    show_each_note_once()
    due, is_first = time.monotonic() + SECONDS_BETWEEN_SAVES, True
    with _DeferredInterrupt() as interrupt:
        try:
            for batch in feed.batches(keep_going, state is not None):
                with interrupt.held():
                    results, error = filters.answer(batch, feed.step, feed.is_clock)
                    rows, added = list(zip(batch.rows, results, strict=False)), filters.headings
                    if wants_json() or feed.is_json:
                        _write_json(rows, feed.table.names, added)
                    elif rows:
                        _write_text(rows, feed.table, added * is_first)
                    is_first = False
                    if error:
                        raise ValueError(error)
                    if time.monotonic() > due:
                        filters.save(state, feed.to_save())
                        due = time.monotonic() + SECONDS_BETWEEN_SAVES
        finally:
            filters.save(state, feed.to_save())


def _write_text(rows: list[tuple[Any, Any]], table: FileTable, headings: list[str]) -> None:
    """Rows with their results, below the header if its added `headings` are given."""
    formatter = RowFormatter(table.separator, table.notation.likely_decimal)
    if headings and table.headings is None:
        print_note(f"Adding {', '.join(headings)}")
    elif headings:
        added = unused_names(dict.fromkeys(headings), table.names)
        rows = [(table.headings, added), *rows]
    if table.unit != "line":  # Text from a sheet or from Parquet must not become a formula.
        rows = [(map(escaped, cells), results) for cells, results in rows]
    if isinstance(rows[-1][1], list):
        rows = [(cells, map(_joined, results)) for cells, results in rows]
    sys.stdout.write("".join([formatter.line(results, cells) for cells, results in rows]))
    sys.stdout.flush()


def _joined(cell: Any) -> Any:
    return " ".join(map(str, cell)) if isinstance(cell, list) else cell


def _write_json(rows: list[tuple[Any, Any]], names: list[str], headings: list[str]) -> None:
    for cells, results in rows:
        record = cells if isinstance(cells, dict) else dict(zip(names, cells, strict=True))
        print(to_json(record | unused_names(dict(zip(headings, results, strict=True)), record)))
    sys.stdout.flush()


def show_each_note_once() -> None:
    """Every batch and every sequence would repeat a note, with other numbers in it."""
    show, shown = warnings.showwarning, set()

    def show_once(message: Any, *details: Any) -> None:
        if (words := re.sub(r"[\d\W]+", "", str(message))) not in shown:
            shown.add(words)
            show(message, *details)

    warnings.showwarning = show_once  # type: ignore[assignment]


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
