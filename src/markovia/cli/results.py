"""How a command writes a table of results: as CSV on standard output, in a file, or as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.cli.printing import print_note, print_result, wants_json
from markovia.core import progress
from markovia.core.types import Array
from markovia.data.tables.table import flat_columns, unused_names
from markovia.io.atomic import check_writable
from markovia.io.formats import output_format
from markovia.io.tables.reading import TableData


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse an output that could not be written, before any work is done."""
    check_writable(output, *inputs)
    output_format(output)
    if inputs.count("-") > 1:
        raise ValueError("standard input can stand for only one file")


def write(
    columns: Mapping[str, Array],
    output: str | None,
    record: Mapping[str, Any],
    summary: str = "",
    beside: TableData | None = None,
) -> None:
    """Write `columns`, `beside` the user's rows if they have a value for each step.

    Under --json they are the `record`'s "table", unless they go to a file.
    """
    to_file = output not in (None, "-")
    if wants_json() and not to_file:
        print_result({**record, "table": columns}, "")
        return
    if to_file:
        progress.report(f"Writing {output}")
    else:
        progress.clear()
    (write_table if beside is None else beside.write)(output, columns)
    if to_file:
        count = len(next(iter(columns.values()))) if beside is None else beside.table.n_rows
        written = {**record, "output": output, "n_rows": count}
        print_result(written, f"{summary}\nWrote {count:,} rows to {output}".lstrip())
    elif summary:
        print_note(summary)


def write_table(output: str | None, columns: Mapping[str, Array]) -> None:
    """Write columns in the format that `output` names. Arrow is imported only now."""
    from markovia.io.tables import writing

    writing.write_table(output, columns)


def label_columns(name: str, values: Array, labels: Any) -> dict[str, Array]:
    """(rows, labels) values as a column for each label; (rows,) values as one."""
    return flat_columns({name: values}, len(values), labels)


def sequence_names(source: TableData, sequences: Any) -> dict[str, Array]:
    """The columns that name the sequences at these positions: the user's, or a number from 1."""
    data = getattr(source, "scan", source.data)
    names, by = data.names, source.layout.by
    if names is None:
        return {"sequence": sequences + 1} if data.n_sequences > 1 else {}
    if len(by) < 2:
        return {by[0] if by else "sequence": names[sequences]}
    keys = np.array(names.tolist(), dtype=object)[sequences].T
    return dict(zip(by, keys, strict=True))


def join_columns(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
    """Both sets of columns, with the second renamed where a name is taken."""
    return {**first, **unused_names(second, first)}
