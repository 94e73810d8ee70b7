"""The lines that `markovia watch` reads, one at a time, and the state that it keeps."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from markovia.cli.hmm.inputs import read_settings, value_kinds
from markovia.cli.options import ReadOptions
from markovia.core.errors import ObservationError
from markovia.core.labels import Labels
from markovia.data.tables.columns import column_values
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import matching, text_of, unused_names
from markovia.hmm.model import HMM
from markovia.inference.encoding import model_columns, observed_columns
from markovia.io.tables.delimited import find_separator
from markovia.io.tables.grid import GridTable
from markovia.io.tables.reading import request_for
from markovia.saving.models import load, save
from markovia.streaming.stream import Stream, Update, Watched


class Row(NamedTuple):
    """One line of a feed, split into cells."""

    number: int
    cells: list[str]
    sequence: str
    """The name of the sequence that it belongs to."""
    json_object: dict[str, Any] | None = None
    """The object on a line of JSON."""
    problem: str = ""


class Feed:
    """The first line says how the others are laid out. Cells mean what they would in a file."""

    def __init__(
        self, model: HMM, reading: ReadOptions, saved: Mapping[str, Any], title: str
    ) -> None:
        if reading.sort_by or reading.wide or reading.sheet:
            raise ValueError("a feed is taken as it comes: it has no --sort-by, --wide or --sheet")
        self.model, self.layout = model, reading.layout(read_settings(model, saved))
        form = {k: v for k, v in reading.form(saved).items() if k != "encoding"}
        self.request = request_for(title, self.layout, None, **form)
        held, count = value_kinds(model.emissions, model.columns), model.emissions.n_columns
        self.kinds: list[Any] = list(held.values()) if isinstance(held, Mapping) else [held] * count
        self.kinds += [None] * (count - len(self.kinds))
        self.names: list[str] = []
        self.header_line: int | None = None
        self.is_json, self.separator = False, ","

    def row(self, line: str, number: int) -> Row | None:
        """None for the header, and for blank lines before the first row."""
        line = line.removeprefix("\ufeff")
        if not self.names:
            if not line.strip():
                return None
            self._read_layout(line, number)
        if self.header_line == number:
            return None
        json_object, problem = None, ""
        if self.is_json and line.strip():
            json_object = _json_object(line)
            problem = "it is not a JSON object" * (json_object is None)
            cells = [text_of((json_object or {}).get(name)) for name in self.names]
        else:
            cells = self._split(line) if line.strip() else [""] * len(self.names)
        if len(cells) != len(self.names):
            problem = f"it has {len(cells)} cell(s), not {len(self.names)}"
            cells = (cells + [""] * len(self.names))[: len(self.names)]
        name = json.dumps([cells[at].strip() for at in self.by])
        return Row(number, cells, name, json_object, problem)

    def _split(self, line: str) -> list[str]:
        if self.separator == " ":
            line = " ".join(line.split())
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))

    def _read_layout(self, line: str, number: int) -> None:
        count, covariates = self.model.emissions.n_columns, self.model.covariates
        layout = self.layout
        self.is_json = (json_object := _json_object(line)) is not None
        has_left_out = self.model.left_out and len(line.split()) > len(self.model.left_out)
        spaced = " " if count + len(covariates) > 1 or has_left_out else ","
        self.separator = self.request.separator or find_separator([line]) or spaced
        cells = list(json_object) if json_object is not None else self._split(line)
        if json_object is None and self._is_header(cells):
            self.header_line = number
        if json_object is not None:  # A key that is left out is a missing value.
            absent = [name for name in self.model.columns or () if not matching(name, cells)]
            cells += absent if len(absent) < count else []
        elif self.header_line is None:
            width = len(cells) - len(covariates)
            if len(kept := observed_columns(self.model, range(width))) != count:
                raise ValueError(
                    f"{self.request.title} has no header, so a line must hold just the "
                    f"{count} observed value(s)" + "".join(f", then {n}" for n in covariates)
                )
            named = dict(zip(kept, self.model.columns or (), strict=False))
            cells = [*(named.get(at, f"column{at + 1}") for at in range(width)), *covariates]
            layout = layout.updated(columns=[cells[at] for at in kept], by=())
        self.names = cells
        table = GridTable(self.request, cells, [cells], [number])
        layout = layout.updated(covariates=covariates, sort_by=()).resolved(table)
        self.observed, self.by, self.covariates_at = (
            list(table.select(names).values()) for names in (layout.columns, layout.by, covariates)
        )
        wanted = model_columns(self.model, lambda: layout.columns) or ()
        positions = [at for name in wanted for at in matching(name, layout.columns)]
        if len(wanted) == len(set(positions)) == count:
            self.observed = [self.observed[at] for at in positions]
        else:
            self.observed = observed_columns(self.model, self.observed)
        if len(self.observed) != count:
            raise ValueError(
                f"the model observes {count} column(s), but {table.title} gives "
                f"{len(self.observed)}; name them with --columns"
            )

    def _is_header(self, cells: list[str]) -> bool:
        if self.request.header is not None:
            return self.request.header
        symbols = {text_of(s) for kind in self.kinds if isinstance(kind, Labels) for s in kind}
        values = symbols | set(self.request.notation.missing_words)
        if any(is_number(cell.strip()) or cell.strip() in values - {""} for cell in cells):
            return False
        # A single word may as well be a symbol that the model lacks, and that must be reported.
        return not symbols or len(cells) > 1 or bool(matching(cells[0], self.layout.columns))

    def _values(self, row: Row, columns: list[int], kinds: list[Any]) -> list[Any]:
        table = GridTable(self.request, self.names, [row.cells], [row.number])
        pairs = zip(columns, kinds, strict=True)
        return [column_values(table, [at], kind).tolist()[0] for at, kind in pairs]

    def covariates(self, row: Row) -> dict[str, float]:
        values = self._values(row, self.covariates_at, ["numbers"] * len(self.covariates_at))
        return dict(zip(self.model.covariates, values, strict=True))

    def update(self, stream: Stream, row: Row) -> Update:
        """Give a row to a stream. An error names the row's line."""
        try:
            if row.problem:
                raise ObservationError(0, row.problem)
            values = self._values(row, self.observed, self.kinds)
            return stream.update(values[0] if len(values) == 1 else values, self.covariates(row))
        except ObservationError as error:
            problem = f"{error.problem}{error.hint and '; ' + error.hint}"
            raise ValueError(f"{self.request.title}, line {row.number}: {problem}") from None

    def record(self, row: Row, added: list[str], values: list[Any]) -> dict[str, Any]:
        """A row and its results, for JSON."""
        inputs = row.json_object or dict(zip(self.names, row.cells, strict=True))
        return inputs | unused_names(dict(zip(added, values, strict=True)), inputs)

    def as_cells(self, values: list[Any]) -> list[Any]:
        mark = self.request.notation.likely_decimal
        cells = (" ".join(map(str, v)) if isinstance(v, list) else v for v in values)
        return [repr(cell).replace(".", mark) if type(cell) is float else cell for cell in cells]


def load_streams(path: str | None, fresh: Stream) -> dict[str, Stream]:
    """The streams that an earlier watch kept in `path`, by the name of their sequence."""
    if path is None or not Path(path).expanduser().exists():
        return {}
    advice = "name another file"
    if not isinstance(saved := load(path), Watched):
        raise ValueError(f"{path} is not the state of a watch, and would be lost; {advice}")
    if (saved.model, saved.lag, saved.decode) != (fresh.model, fresh.lag, fresh.decodes):
        raise ValueError(f"{path} was kept with another model, --lag or --decode; {advice}")
    return saved.resumed(fresh.unknown)


def save_streams(path: str, streams: dict[str, Stream]) -> None:
    save(Watched.of(streams), path)


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
