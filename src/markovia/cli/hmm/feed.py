"""The rows that `watch` and `update` read as they come, with the meaning they have in a file."""

import codecs
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markovia.cli.hmm import inputs
from markovia.cli.options import ReadOptions
from markovia.core.errors import listing
from markovia.core.notes import note, option
from markovia.core.types import Array
from markovia.data.sequences import Sequences, with_ordered_times
from markovia.data.tables.layout import Layout
from markovia.data.tables.ordering import grouped
from markovia.data.tables.table import matching
from markovia.data.tables.timing import looks_like_times, time_column, time_columns
from markovia.data.time.grid import Intervals
from markovia.data.time.order import falls
from markovia.data.time.steps import ROW, parse_step
from markovia.data.time.values import Reading, Times, date_order_of, readings, timing
from markovia.hmm.model import HMM
from markovia.inference.encoding import observed_columns, sequences_for
from markovia.io import streams
from markovia.io.tables.live import LiveReader, LiveRow
from markovia.io.tables.reading import TableData, request_for, table_data
from markovia.io.tables.table import FileTable

_HEAD, _MAX_KEPT = 100, 100_000
"""The rows that settle the times, and the most that are kept while those remain in doubt."""
_DAY = np.timedelta64(24, "h")
_MAX_WHOLE_BYTES = 1 << 26
_NOT_LINES = (".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Batch(NamedTuple):
    """Rows to be answered together."""

    rows: list[Any]
    """As they came: cells, or JSON objects."""
    source: TableData | None
    """None for a row that is no step. If it has more rows, the feed is read from its start."""
    problem: str = ""
    """Why a single row is bad. Its observation is then missing."""

    @property
    def n_repeated(self) -> int:
        """The rows of the source that came before."""
        return 0 if self.source is None else self.source.table.n_rows - len(self.rows)

    def sequences(
        self, is_clock: bool, last_time: Callable[[str], Any]
    ) -> tuple[Sequences, list[str]]:
        """The data, and the name of each sequence. Times of day go on from each one's last."""
        assert self.source is not None
        data, names = self.source.data, _names(self.source)
        if (times := data.times) is None:
            return data, names
        if is_clock:
            parts = zip(names, np.split(times, data.offsets[1:-1]), strict=True)
            times = np.concatenate([_continued(own, last_time(name)) for name, own in parts])
        return with_ordered_times(data, Times(times, data.time_zone), None), names


class Feed:
    """Lines as data for a model.

    One row cannot show which column is the time, how it is spelled or what its step is. So the
    first rows are kept, and are read again whenever a later row changes the answer.
    """

    def __init__(
        self, file: str, options: ReadOptions, model: HMM, saved: Mapping[str, Any]
    ) -> None:
        if options.wide:
            raise ValueError("a line of a feed is a step, so it takes no --wide")
        self.file, self.options, self.model, self.saved = file, options, model, saved
        self.given = self.layout = options.layout(inputs.read_settings(model, saved))
        kinds = options.expect or inputs.expected_by(model)
        self.request = request_for(file, self.given, kinds, **options.form(saved))
        width = model.emissions.n_columns + len(model.covariates) + len(model.left_out or ())
        self.reader = LiveReader(self.request, spaced=width > 1)
        self.step, self.is_clock, self.is_json = self.given.step, False, False
        self.table: FileTable
        """The last that was read, which shows the header and the separator."""
        self._kept: list[LiveRow] | None = []
        self.is_whole = self._was_adopted = self._has_rows = False
        self._keys: list[str] = []
        self._objects: dict[int, dict[str, Any]] = {}

    def batches(self, keep_going: bool, is_continued: bool) -> Iterator[Batch]:
        """A whole file at once, as other commands read it; or else the rows as they come.

        A short file that `is_continued` by others is only a part of a feed, and is read as one.
        """
        path = streams.local_path(self.file)
        is_text = streams.suffix_of(path) not in _NOT_LINES
        if path.is_file() and (not is_text or path.stat().st_size < _MAX_WHOLE_BYTES):
            try:
                source = inputs.read_for_model(self.file, self.options, self.model, self.saved)
            except ValueError as error:
                if not is_text or (self._names_a_line(error) and not keep_going):
                    raise
            else:
                table, data = source.table, source.data
                is_sorted = (
                    data.source_rows is None or not falls([data.source_rows], data.offsets).any()
                )
                is_part = is_continued and is_sorted and table.n_rows < _HEAD
                if table.fixed_layout is not None:
                    self.reader = LiveReader(replace(self.request, header=False))
                elif not (is_part and table.unit == "line"):
                    yield self._whole(source, is_text)
                    return
        warnings.filterwarnings("ignore", ".*the rows are taken in order of")
        n_lines = 0
        for lines in _arrivals(self.file, self.options.encoding):
            if self.reader.format is None and not self._keys:
                self._find_keys(lines)
            rows = self._json_rows(lines, n_lines) if self._keys else self.reader.read(lines)
            n_lines += len(lines)
            yield from self._in_batches(rows)
        yield from self._in_batches([] if self._keys else self.reader.read([], is_last=True))
        if not self._has_rows:
            # A pipe may have nothing new, but an empty file is what a failed export leaves.
            if path.is_file() and not keep_going:
                raise ValueError(f"{self.request.title} has no rows of data")
            note(f"{self.request.title} had no rows of data")

    def _whole(self, source: TableData, is_text: bool) -> Batch:
        table, data = source.table, sequences_for(self.model, source.data)
        self.table, self.layout, self.step = table, source.layout, self.step or data.step
        if columns := time_columns(table, self.layout.sort_by, self.layout.date_order):
            order = date_order_of(readings(columns)[0], self.layout.date_order)
            self.layout, self._was_adopted = replace(self.layout, date_order=order), True
        self.is_whole = True
        self.is_json = is_text and table.headings is not None and hasattr(table, "schema")
        column = table.typed_cells if self.is_json else table.texts
        rows: list[Any] = [
            dict(zip(table.names, row, strict=True)) if self.is_json else [c or "" for c in row]
            for row in zip(*(column(at).to_pylist() for at in range(len(table.names))), strict=True)
        ]
        return Batch(rows, replace(source, data=data))

    def _find_keys(self, lines: list[str]) -> None:
        if first := _json_object(next((line for line in lines if line.strip()[:1] not in "#"), "")):
            named = [name for name in self.model.columns or () if not matching(name, list(first))]
            # A key that is left out is a missing value, unless the data has other names for all.
            self._keys = [*first, *named * (len(named) < self.model.emissions.n_columns)]
            self.is_json = True

    def _json_rows(self, lines: list[str], n_above: int) -> list[LiveRow]:
        rows, self._objects = [], {}
        for number, line in enumerate(lines, n_above + 1):
            if line.strip()[:1] not in "#":
                record = self._objects[number] = (parsed := _json_object(line)) or {}
                cells: list[Any] = [record.get(key) for key in self._keys]
                rows.append(LiveRow(number, cells, "is not a JSON object" * (parsed is None)))
        return rows

    def _in_batches(self, rows: list[LiveRow]) -> Iterator[Batch]:
        """The rows together; or, if one is bad, in halves until it stands alone."""
        if not rows:
            return
        self._has_rows = True
        as_written = [self._objects.get(row.line, row.cells) for row in rows]
        try:
            for row in rows:
                if row.problem:
                    raise ValueError(f"{self.request.title}, line {row.line}: {row.problem}")
            batch = Batch(as_written, self._read(rows))
        except ValueError as error:
            if not self._names_a_line(error):
                raise
            if half := len(rows) // 2:
                yield from self._in_batches(rows[:half])
                yield from self._in_batches(rows[half:])
                return
            batch = Batch(as_written, self._as_missing(rows[0]), str(error))
        yield batch

    def _names_a_line(self, error: ValueError) -> bool:
        """Any other error is one of the whole feed."""
        return str(error).startswith(f"{self.request.title}, line ")

    def _as_missing(self, row: LiveRow) -> TableData | None:
        """None if the row lacks even its sequence, its time or its covariates."""
        try:
            table = self._table([row])
            layout = self._roles(table).resolved(table)
            observed = table.select(layout.columns).values()
            cells = ["" if at in observed else cell for at, cell in enumerate(row.cells)]
            return self._read([LiveRow(row.line, cells)])
        except ValueError:
            return None

    def _table(self, rows: list[LiveRow]) -> FileTable:
        if self.reader.format is None:
            from markovia.io.tables.records import json_table

            columns = {key: [row.cells[at] for row in rows] for at, key in enumerate(self._keys)}
            self.table = json_table({}, columns, [row.line for row in rows], "line", self.request)
        else:
            self.table = self.reader.table(rows)
            self.table.separator = self.reader.format.separator
        return self.table

    def _roles(self, table: FileTable) -> Layout:
        """With no header, a line may hold just the observed values and then the covariates."""
        model, width = self.model, len(table.names) - len(self.model.covariates)
        observed = observed_columns(model, range(width))
        if table.headings is not None or len(observed) != model.emissions.n_columns:
            if self.options.sort_by or all(
                matching(name, table.names) for name in self.given.sort_by
            ):
                return self.given
            note(f"{table.title} lacks {listing(self.given.sort_by)}, which gave earlier times")
            return replace(self.given, sort_by=())
        table.names[width:] = model.covariates
        for at, name in zip(observed, model.columns or (), strict=False):
            table.names[at] = name
        return self.given.updated(columns=[table.names[at] for at in observed], by=(), sort_by=())

    def _source(self, rows: list[LiveRow], layout: Layout | None = None) -> TableData:
        """The rows as they stand, in their sequences, without times."""
        table = self._table(rows)
        given = self._roles(table)
        untimed = replace(layout or given, sort_by=(), reading=(), step=ROW, is_adopted=True)
        source = table_data(table, untimed, self.request.expect)
        return inputs.matched_to_model(source, self.options, self.model)

    def _read(self, rows: list[LiveRow]) -> TableData:
        layout, step, is_settled = self.layout, self.step, True
        if (kept := self._kept) is not None:
            layout, step, is_settled = self._settled(kept[:_HEAD] + rows)
        is_changed = (layout.sort_by, layout.reading, step) != self._timing()
        source = self._source((kept or []) * is_changed + rows, layout)
        data = sequences_for(self.model, source.data)
        if layout.sort_by:
            columns = time_columns(source.table, layout.sort_by, layout.date_order)
            times, _, is_rank, self.is_clock = timing(columns, layout.reading)
            in_order = Times(data.from_source_order(times.values), times.zone)
            data = data if is_rank else with_ordered_times(data, in_order, None)
        self.layout, self.step = layout, step
        if kept is not None:
            kept += rows
            self._kept = kept if len(kept) < (_HEAD if is_settled else _MAX_KEPT) else None
        return TableData(source.table, layout, data)

    def _timing(self) -> tuple[Any, ...]:
        return self.layout.sort_by, self.layout.reading, self.step

    def _settled(self, rows: list[LiveRow]) -> tuple[Layout, str | None, bool]:
        """The layout and step that these rows show, and whether they leave no doubt."""
        table = self._table(rows)
        given = self._roles(table)
        layout = given.resolved(table)
        if not given.columns:
            earlier = self.layout if self.layout.columns else None
            observed = (earlier or self._source(rows, layout.updated(columns=())).layout).columns
            layout = layout.updated(columns=observed or layout.columns)
        if given.step == ROW:
            return layout.updated(sort_by=()), ROW, True
        grouping = grouped(table, list(table.select(layout.by).values()))[0]
        if is_unknown := not layout.sort_by:
            dated = _first_time(table, layout)
            # Nothing is adopted before a sequence has two rows, but `--state` needs the first time.
            # Nor is a date that has not changed yet, beside fewer than three times of day.
            is_early = not grouping.n_pairs or (len(dated) == 2 and grouping.n_pairs < 2)
            sort_by = dated if is_early else self.layout.sort_by * self._was_adopted
            if not sort_by:
                return layout, given.step, not dated
            layout = replace(layout, sort_by=tuple(sort_by))
        columns = time_columns(table, layout.sort_by, layout.date_order)

        def intervals(reading: Reading) -> Intervals:
            times, zone = timing(columns, reading).times
            return Intervals.sampled(grouping.of(times), grouping.offsets, zone)

        known, possible = given.step or self.model.step, readings(columns)
        reading = min(possible, key=lambda reading: _misfit(intervals(reading), known))
        order = date_order_of(reading, layout.date_order)
        layout = replace(layout, date_order=order)
        layout.arranged(table)  # Refuses rows that are several sequences.
        if is_ambiguous := {"dmy", "mdy"} <= {name for names in possible for name in names}:
            note(
                f"{table.title}: the day or the month may come first; until a row shows which, "
                f"the dates are read as with {option('date_order', order)}"
            )
        self._was_adopted |= not is_unknown
        step = given.step if known else intervals(reading).step(None)
        return replace(layout, reading=reading), step, not (is_ambiguous or is_unknown)

    def to_save(self) -> dict[str, Any]:
        """What the rows have shown of their times, which a later watch may not see again."""
        sort_by = self.layout.sort_by if self._was_adopted else ()
        return Layout(sort_by=sort_by, date_order=self.layout.date_order).settings()


def _first_time(table: FileTable, layout: Layout) -> list[str]:
    """The first column of dates with no role, and the first of times of day."""
    taken, found = table.select(layout.named).values(), dict[str, str]()
    for at, name in enumerate(table.names):
        if at not in taken and looks_like_times(table, at):
            keys = next(iter(time_column(table, at).spellings.keys.values()))
            if keys.dtype.kind == "M" and "M" not in found and (keys > keys.astype("M8[D]")).any():
                return [name]  # Beside a whole timestamp, a column such as 1:30 is a duration.
            found.setdefault(keys.dtype.kind, name)
    return [found[kind] for kind in "Mm" if kind in found]


def _misfit(intervals: Intervals, step: str | None) -> tuple[bool, float]:
    """Whether the times go back; and how far the shortest interval is from one step."""
    goes_back = bool((intervals.later < intervals.earlier).any())
    if step in (None, ROW) or not (known := parse_step(step)).suits(intervals.later):
        return goes_back, np.inf
    lengths = known.intervals(*intervals)
    return goes_back, abs(np.log(lengths[lengths > 0].min(initial=np.inf)))


def _arrivals(file: str, encoding: str | None) -> Iterator[list[str]]:
    """All the whole lines that have come, as soon as there is one."""
    if streams.local_path(file).is_file():
        yield from streams.batches(streams.stream_lines(file, encoding), file)
        return
    with streams.open_bytes(file) as stream:
        encoding = encoding or streams.encoding_of(stream.peek(), file)
        streams.decode(b"", file, encoding)  # Refuses an unknown encoding.
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        newlines, rest = io.IncrementalNewlineDecoder(decoder, translate=True), ""
        while block := stream.read1(streams.BATCH):
            if "\ufffd" in (text := newlines.decode(block)):
                note(f"some bytes are not {encoding} text; name theirs with {option('encoding')}")
            *lines, rest = (rest + text).removeprefix("\ufeff").split("\n")
            yield lines
        yield [rest] * bool(rest)


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(line)
        json.dumps(parsed, ensure_ascii=False).encode()  # Half of a surrogate pair is no text.
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _names(source: TableData) -> list[str]:
    """Of each sequence. They are the cells as written, since batches may differ in their types."""
    table, data = source.table, source.data
    firsts = data.from_source_order(np.arange(data.n_steps))[data.offsets[:-1]]
    columns = [table.cells(at) for at in table.select(source.layout.by).values()]
    return [json.dumps([str(c.distinct[c.codes[row]]).strip() for c in columns]) for row in firsts]


def _continued(clocks: Array, last: Any) -> Array:
    """Times of day that follow the `last` time. A fall of over half a day passes midnight."""
    days, clock = divmod(clocks[0] if last is None else last, _DAY)
    return np.asarray(
        clocks + (days + (np.diff(clocks, prepend=clock) < -_DAY / 2).cumsum()) * _DAY
    )
