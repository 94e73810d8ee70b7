"""Writing tables: the user's columns as they came, and the results after them.

A table is written a chunk at a time, so that a scan's is never held whole.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from markovia.core.labels import Labels
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array, Floats, Ints
from markovia.data.tables.formulas import SIGNS
from markovia.data.tables.table import flat_columns, unused_names
from markovia.io.atomic import replacing, write_text
from markovia.io.formats import TEXT_SUFFIXES, output_format
from markovia.io.streams import STANDARD, PathLike
from markovia.io.strict_json import to_json
from markovia.io.tables.row_formatter import RowFormatter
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
        kept = [] if self.table is None else self.table.headings or self.table.names
        return [*kept, *(unused_names(self.added, kept) if kept else self.added)]

    def columns(self, typed: bool) -> list[Any]:
        """Every column as an Arrow array: the user's with types, or else as their text."""
        kept: Iterable[Any] = ()
        if (table := self.table) is not None:
            read = table.typed_cells if typed or isinstance(table, TypedTable) else table.texts
            kept = map(read, range(len(table.names)))
        return list(map(as_arrow, [*kept, *self.added.values()]))

    def to_arrow(self) -> Any:
        """A typed table keeps its own fields. No other name is blank or repeated."""
        stored = self.table.schema if isinstance(self.table, TypedTable) else pa.schema([])
        names, columns = self.table.names if self.table else [], self.columns(typed=True)
        fields = {field.name: field.with_nullable(True) for field in stored}
        for at, name in list(enumerate(names + self.names[len(names) :]))[len(stored) :]:
            if at < len(names) and columns[at].null_count == len(columns[at]):
                columns[at] = pa.nulls(len(columns[at]))  # Another chunk may show its type.
            name = f"{name}_{at + 1}" if name in fields else name
            fields[name] = pa.field(name, columns[at].type)
        return pa.table(columns, schema=pa.schema(fields.values(), stored.metadata))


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
    """Write one table. `chunks` is called again if the first chunk's types do not hold the rest."""
    suffix = output_format(path)
    if path is None or suffix in TEXT_SUFFIXES:
        return _write_csv(path, iter(chunks()))
    if suffix == ".xlsx":
        return _write_sheet(path, chunks())
    write = _write_parquet if suffix == ".parquet" else _write_json
    try:
        return write(path, _tables(chunks()))
    except _TypesDiffer:
        schema = _common_schema([rows.to_arrow().schema for rows in chunks()])
    return write(path, _tables(chunks(), schema))


class _TypesDiffer(Exception):
    """A column of whole numbers in one chunk may hold fractions or words in the next."""


def _tables(chunks: Iterable[Rows], common: Any = None) -> Iterator[Any]:
    """The chunks as Arrow tables of a `common` schema, or else of that of the first."""
    schema = common
    for rows in chunks:
        table = rows.to_arrow()
        schema = schema or table.schema
        if not common and _common_schema([schema, table.schema]) != schema:
            raise _TypesDiffer
        for at, field in enumerate(schema):
            if field.type == pa.large_string() and table.field(at).type not in (field.type, "null"):
                table = table.set_column(at, field, as_text(rows.columns(typed=False)[at]))
        yield table.cast(schema, safe=False)


def _common_schema(schemas: list[Any]) -> Any:
    """For each column, the narrowest type that holds all of these, or else text."""
    common = schemas[0]
    for at, fields in enumerate(zip(*schemas, strict=True)):
        alone = [pa.schema([field]) for field in fields]
        try:
            field = pa.unify_schemas(alone, promote_options="permissive").field(0)
        except pa.ArrowException:
            field = pa.field(fields[0].name, pa.large_string())
        common = common if field == fields[0] else common.set(at, field).remove_metadata()
    return common


def _write_parquet(path: PathLike, tables: Iterator[Any]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    # A dictionary of measurements soon overflows, and costs time until it does.
    repeated = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        ParquetWriter(file, first.schema, use_dictionary=repeated) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


def _write_sheet(path: PathLike, chunks: Iterable[Rows]) -> None:
    parts, n_rows = [], 0
    for rows in chunks:
        parts.append(columns := rows.columns(typed=True))
        check_sheet_size(n_rows := n_rows + len(columns[0]), len(columns))
    cells = (zip(*map(_sheet_cells, columns), strict=True) for columns in parts)
    with replacing(path) as draft:
        write_workbook(draft, rows.names, chain.from_iterable(cells))


def _sheet_cells(column: Any) -> Any:
    """A sheet has no time zones, and nothing finer than milliseconds, so such times are text."""
    kind = column.type
    if pa.types.is_timestamp(kind) and not kind.tz:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("ms")).to_pylist()
    is_native = is_numeric(kind) or pa.types.is_date(kind) or kind == pa.bool_()
    return (column if is_native else as_text(column)).to_pylist()


def _write_csv(path: PathLike | None, chunks: Iterator[Rows]) -> None:
    first, suffix = next(chunks), output_format(path)
    table = first.table
    separator = "," if table is None or (table.separator == "\t" and suffix) else table.separator
    decimal = table.notation.likely_decimal if table else "."
    formatter = RowFormatter("\t" if suffix == ".tsv" else separator, decimal)
    with write_text(path) as stream:
        if path not in (None, STANDARD) and table is not None and table.needs_byte_order_mark:
            stream.write("\ufeff")
        n_copied = _n_copied(table)
        stream.write(formatter.line(first.names[n_copied:], first.names[:n_copied]))
        for rows in chain([first], chunks):
            lines = partial(_csv_lines, formatter, _n_copied(rows.table))
            stream.writelines(_in_slices(lines, rows.columns(typed=False)))


def _n_copied(table: FileTable | None) -> int:
    """How many columns come from a CSV file, and so go into one exactly as they were written."""
    if table is None or isinstance(table, TypedTable) or table.fixed_layout is not None:
        return 0
    return len(table.names) if table.unit == "line" else 0


def _csv_lines(formatter: RowFormatter, n_copied: int, columns: list[Any]) -> Any:
    cells, special = [], f'"\r\n{formatter.separator}'
    for at, column in enumerate(columns):
        texts = as_text(column)
        if is_numeric(column.type) and formatter.decimal != ".":
            texts = pc.replace_substring(texts, ".", formatter.decimal)
        if at < n_copied or is_numeric(column.type) or pa.types.is_temporal(column.type):
            texts = _rewritten(texts, special, formatter.quoted)
        else:
            texts = _rewritten(texts, special + SIGNS, formatter.cell)
        cells.append(texts.fill_null('""' if len(columns) == 1 else ""))
    return joined(*cells[:-1], joined(cells[-1], "\n"), separator=formatter.separator)


def _write_json(path: PathLike, tables: Iterator[Any]) -> None:
    is_list = output_format(path) == ".json"
    between = ",\n" if is_list else "\n"

    def records(names: list[str], columns: list[Any]) -> Any:
        keys = [("," if at else between + "{") + f"{to_json(n)}:" for at, n in enumerate(names)]
        return joined(*chain(*zip(keys, map(_json_values, columns), strict=True)), "}")

    slices = (_in_slices(partial(records, t.column_names), list(map(as_arrow, t))) for t in tables)
    texts = chain.from_iterable(slices)
    with write_text(path) as stream:
        stream.write("[\n" * is_list + next(texts, "").removeprefix(between))
        stream.writelines(chain(texts, ["\n]\n" if is_list else "\n"]))


def _json_values(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    texts, kind = as_text(column), column.type
    if pa.types.is_floating(kind):
        texts = _rewritten(texts, "i", to_json)  # Infinities.
    elif not (is_numeric(kind) or pa.types.is_nested(kind) or kind in (JSON, pa.bool_())):
        special = '"\\' + "".join(map(chr, range(32)))
        texts = joined('"', _rewritten(texts, special, lambda text: to_json(text)[1:-1]), '"')
    return texts.fill_null("null")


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


def _in_slices(lines: Callable[[list[Any]], Any], columns: list[Any]) -> Iterator[str]:
    """The text of each slice of the rows. Small slices bound memory, and let Ctrl-C through."""
    size, n_threads = max(_SLICE_CELLS // len(columns), 1000), get_threads()
    starts = range(0, len(columns[0]), size)
    for first in range(0, len(starts), n_threads):
        slices = [[c[at : at + size] for c in columns] for at in starts[first : first + n_threads]]
        yield from (str(_content(texts), "utf-8") for texts in parallel_map(lines, slices))
