"""Writing tables: the user's columns as they came, and the results after them.

A table is written a chunk at a time, so that a scan's is never held whole.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from markovia.core.labels import Labels
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array, Floats, Ints
from markovia.data.tables.formulas import SIGNS
from markovia.data.tables.table import flat_columns, unused_names
from markovia.io.atomic import replacing, write_bytes, write_text
from markovia.io.formats import JSON_SUFFIXES, TEXT_SUFFIXES, output_format
from markovia.io.streams import STANDARD, PathLike
from markovia.io.strict_json import to_json
from markovia.io.tables.dialect import Dialect
from markovia.io.tables.table import FileTable
from markovia.io.tables.typed import JSON, TypedTable, as_arrow, as_text, is_numeric, joined
from markovia.io.tables.workbooks import check_sheet_size, write_workbook

_SLICE_CELLS = 500_000
"""The cells that one thread turns into text at a time."""


class Rows(NamedTuple):
    """Some rows of an output: the user's `table`, if there is one, and the `added` columns."""

    added: Mapping[str, Array]
    table: FileTable | None = None

    @property
    def names(self) -> list[str]:
        if self.table is None:
            return list(self.added)
        kept = self.table.headings or self.table.names
        return [*kept, *unused_names(self.added, kept)]

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.added.values())))

    def columns(self, typed: bool) -> list[Any]:
        """Every column: the user's with types, or else as their text."""
        if self.table is None:
            return list(self.added.values())
        keeps_types = typed or isinstance(self.table, TypedTable)
        read = self.table.typed_cells if keeps_types else self.table.texts
        return [*map(read, range(len(self.table.names))), *self.added.values()]


def decoded_columns(
    states: Labels, path: Ints | None = None, probabilities: Floats | None = None
) -> dict[str, Array]:
    """The columns that decoding adds, from a (steps,) path, (steps, states) probabilities or both.

    Each step's most probable state need not make a feasible path, so that column is not "state".
    """
    columns = {} if path is None else {"state": states.take(path)}
    if probabilities is not None:
        if path is None:
            columns["likeliest_state"] = states.take(probabilities.argmax(axis=1))
        columns |= flat_columns({"p": probabilities}, len(probabilities), states)
    return columns


def write_table(
    path: PathLike | None, added: Mapping[str, Array], table: FileTable | None = None
) -> None:
    """Write `table`, if there is one, with the `added` columns. None is standard output."""
    write_chunks(path, lambda: [Rows(added, table)])


def write_chunks(path: PathLike | None, chunks: Callable[[], Iterable[Rows]]) -> None:
    """Write one table. `chunks` may be called twice, to count the rows or to settle types."""
    suffix = output_format(path)
    if path is None or suffix in TEXT_SUFFIXES:
        _write_csv(path, iter(chunks()))
        return
    with replacing(path) as draft:
        if suffix == ".xlsx":
            count = 0
            for rows in chunks():
                check_sheet_size(count := count + rows.n_rows, len(rows.names))
            with draft.open("wb") as file:
                write_workbook(file, _sheet_rows(chunks()))
            return
        write = (
            partial(_write_json, suffix == ".json") if suffix in JSON_SUFFIXES else _write_parquet
        )
        types = _CommonTypes()
        while not types.are_settled:
            with write_bytes(draft, path) as file:
                write(file, types.tables(chunks()))


def _write_csv(path: PathLike | None, chunks: Iterator[Rows]) -> None:
    first, suffix = next(chunks), output_format(path)
    table = first.table
    separator = "," if table is None or (table.separator == "\t" and suffix) else table.separator
    dialect = Dialect("\t" if suffix == ".tsv" else separator)
    dialect = dialect._replace(decimal=table.notation.likely_decimal) if table else dialect
    with write_text(path) as stream:
        if path not in (None, STANDARD) and table is not None and table.needs_byte_order_mark:
            stream.write("\ufeff")
        n_copied = _n_copied(table)
        stream.write(dialect.line(first.names[n_copied:], first.names[:n_copied]))
        for rows in chain([first], chunks):
            lines = partial(_csv_lines, dialect, _n_copied(rows.table))
            for text in _in_slices(lines, list(map(as_arrow, rows.columns(typed=False)))):
                stream.write(str(text, "utf-8"))


def _n_copied(table: FileTable | None) -> int:
    """How many columns come from a CSV file, and so go into one exactly as they were written."""
    if table is None or isinstance(table, TypedTable) or table.fixed_layout is not None:
        return 0
    return len(table.names) if table.unit == "line" else 0


def _csv_lines(dialect: Dialect, n_copied: int, columns: list[Any]) -> Any:
    cells, special = [], f'"\r\n{dialect.separator}'
    for at, column in enumerate(columns):
        texts = as_text(column)
        if is_numeric(column.type) and dialect.decimal != ".":
            texts = pc.replace_substring(texts, ".", dialect.decimal)
        if at < n_copied or is_numeric(column.type):
            texts = _rewritten(texts, special, dialect.quoted)
        else:
            start = "" if pa.types.is_temporal(column.type) else SIGNS
            texts = _rewritten(texts, special + start, dialect.cell)
        cells.append(texts.fill_null('""' if len(columns) == 1 else ""))
    return joined(*cells[:-1], joined(cells[-1], "\n"), separator=dialect.separator)


def _write_json(as_list: bool, file: BinaryIO, tables: Iterator[Any]) -> None:
    opening, closing = (",\n", "") if as_list else ("", "\n")
    file.write(b"[" * as_list)
    skipped = int(as_list)  # The comma before the first record.
    for table in tables:
        keys = [
            f"{',' if at else opening + '{'}{to_json(n)}:"
            for at, n in enumerate(table.schema.names)
        ]
        for text in _in_slices(partial(_json_lines, keys, closing), list(map(as_arrow, table))):
            file.write(text[skipped:])
            skipped = 0
    file.write(b"\n]\n" * as_list)


def _json_lines(keys: list[str], closing: str, columns: list[Any]) -> Any:
    parts, quote = [], ""
    for key, column in zip(keys, columns, strict=True):
        before, (texts, quote) = quote + key, _json_values(column)
        if texts.null_count:
            texts, quote = (joined(quote, texts, quote) if quote else texts).fill_null("null"), ""
        parts += [before + quote, texts]
    return joined(*parts, quote + "}" + closing)


def _json_values(column: Any) -> tuple[Any, str]:
    """The text of each value, and the quotation mark that goes round it if it needs one."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    texts, kind = as_text(column), column.type
    if pa.types.is_floating(kind):
        return _rewritten(texts, "i", to_json), ""  # Infinities.
    if is_numeric(kind) or pa.types.is_nested(kind) or kind in (JSON, pa.bool_()):
        return texts, ""
    special = "" if pa.types.is_temporal(kind) else '"\\' + "".join(map(chr, range(32)))
    return _rewritten(texts, special, lambda text: to_json(text)[1:-1]), '"'


def _rewritten(texts: Any, characters: str, rewrite: Callable[[str], str]) -> Any:
    """With `rewrite` applied to each distinct text that holds one of the `characters`."""
    content = bytes(_content(texts))
    if not (present := [c for c in characters if c.encode() in content]):
        return texts
    chosen = pc.match_substring_regex(texts, "|".join(rf"\x{{{ord(c):x}}}" for c in present))
    encoded = texts.filter(chosen).dictionary_encode()
    distinct = pa.array(map(rewrite, encoded.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, chosen, distinct.take(encoded.indices))


def _content(texts: Any) -> memoryview:
    """The bytes of an array of large strings, end to end."""
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return memoryview(content or b"")[ends[0] : ends[-1]]


def _in_slices(lines: Callable[[list[Any]], Any], columns: list[Any]) -> Iterator[memoryview]:
    """The text of each slice of the rows. Small slices bound memory, and let Ctrl-C through."""
    size, n_threads = max(_SLICE_CELLS // len(columns), 1000), get_threads()
    starts = range(0, len(columns[0]), size)
    for first in range(0, len(starts), n_threads):
        slices = [[c[at : at + size] for c in columns] for at in starts[first : first + n_threads]]
        yield from map(_content, parallel_map(lines, slices))


def _write_parquet(file: BinaryIO, tables: Iterator[Any]) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    # A dictionary of measurements soon overflows, and costs time until it does.
    repeated = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, first.schema, use_dictionary=repeated) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


class _CommonTypes:
    """The type of each column over all chunks, which one pass finds and a second may apply.

    A column of whole numbers in one chunk may be empty in the next, or hold fractions or words.
    """

    def __init__(self) -> None:
        self.are_settled = False
        self._schema: Any = None
        self._seen: list[dict[Any, None]] = []

    def tables(self, chunks: Iterable[Rows]) -> Iterator[Any]:
        """The chunks as Arrow tables of one schema, for as long as it holds them."""
        is_final, fits = self._schema is not None, True
        for rows in chunks:
            columns = list(map(as_arrow, rows.columns(typed=True)))
            if self._schema is None:
                self._schema, self._seen = _schema_of(rows, columns), [{} for _ in columns]
            for column, seen, kind in zip(columns, self._seen, self._schema.types, strict=True):
                if column.null_count < len(column):
                    seen[column.type] = None
                    fits &= is_final or _common_type([kind, column.type]) == kind
            if fits:
                converted = map(partial(self._converted, rows), range(len(columns)), columns)
                yield pa.table(list(converted), schema=self._schema)
        self.are_settled = fits
        if not fits:
            pairs = zip(self._schema, self._seen, strict=True)
            self._schema = pa.schema(
                (f.name, _common_type([*seen] or [f.type])) for f, seen in pairs
            )

    def _converted(self, rows: Rows, at: int, column: Any) -> Any:
        kind = self._schema.field(at).type
        if column.type == kind:
            return column
        if column.null_count == len(column):
            return pa.nulls(len(column), kind)
        if kind in (pa.string(), pa.large_string()):
            column = as_text(as_arrow(rows.columns(typed=False)[at]))
        return column.cast(kind, safe=False)


def _common_type(kinds: list[Any]) -> Any:
    try:
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def _schema_of(rows: Rows, columns: list[Any]) -> Any:
    """A typed table keeps its own fields. The others get names that are not blank or repeated."""
    stored = rows.table.schema if isinstance(rows.table, TypedTable) else pa.schema([])
    kept = [] if rows.table is None else rows.table.names
    fields: dict[str, Any] = {}
    for at, name in enumerate([*kept, *rows.names[len(kept) :]]):
        field = stored.field(at) if at < len(stored) else pa.field(name, columns[at].type)
        name = f"{field.name}_{at + 1}" if field.name in fields else field.name
        fields[name] = field.with_name(name).with_nullable(True)
    return pa.schema(fields.values(), stored.metadata)


def _sheet_rows(chunks: Iterable[Rows]) -> Iterator[Iterable[Any]]:
    """The header, and then each row."""
    for at, rows in enumerate(chunks):
        if not at:
            yield rows.names
        yield from zip(*map(_sheet_cells, rows.columns(typed=True)), strict=True)


def _sheet_cells(column: Any) -> list[Any]:
    if isinstance(column, list) or getattr(column, "dtype", None) == "O":
        # Each cell of a sheet has its own type, and none has a time zone.
        return [str(cell) if getattr(cell, "tzinfo", None) else cell for cell in column]
    column = as_arrow(column)
    kind = column.type
    if pa.types.is_timestamp(kind) and not kind.tz:
        # A sheet has no time zones, and nothing finer than milliseconds.
        rounded = column.cast(pa.timestamp("ms"), safe=False)
        column = rounded if rounded.cast(kind, safe=False).equals(column) else as_text(column)
    elif not (is_numeric(kind) or pa.types.is_date(kind) or kind == pa.bool_()):
        column = as_text(column)
    return list(column.to_pylist())
