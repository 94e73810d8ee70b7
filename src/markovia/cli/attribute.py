"""`markovia attribute`."""

import re
from typing import Any

import numpy as np

import markovia as mk
from markovia.chain.journeys import are_paths
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_note, print_result
from markovia.cli.results import check_output, write_table
from markovia.core.errors import listing
from markovia.core.labels import is_missing
from markovia.core.types import Floats
from markovia.data.tables.columns import column_values
from markovia.data.tables.layout import Layout
from markovia.data.tables.table import name_key
from markovia.data.time.steps import ROW
from markovia.io.tables.reading import open_table, table_data
from markovia.io.tables.table import FileTable

_USUAL_NAMES = {
    "paths": r"(conversion|channel|customer|mcf)?(grouping)?(path|journey|channel|touchpoint)s?",
    "conversions": r"(total)?(conv(ersion)?s?|converted|purchases?|orders)",
    "nulls": r"(total)?(nulls?|(no|non|null)conv(ersion)?s?)",
    "values": r"(total)?(conv(ersion)?)?(values?|revenue)",
    "counts": r"(total)?(counts?|n|users|customers|journeys|freq(uency)?|occurrences)",
}
"""Of the columns, as `name_key` spells them."""


def command(
    file: str,
    /,
    *,
    conversions: str | None = None,
    nulls: str | None = None,
    values: str | None = None,
    counts: str | None = None,
    conversion: str | None = None,
    order: int = 1,
    between: str | None = None,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Share conversions among the channels of customers' journeys, by exact removal effects.

    Columns with their usual names are found, and --columns names that of the paths.

    Args:
        file: A row for each path, such as search > email; or, with --by, for each touch.
        conversions: The column of how many converted. Without one, a path ends in its outcome.
        nulls: The column of how many did not convert.
        values: The column of the conversions' total value.
        counts: The column of how many took the path, in place of --nulls.
        conversion: The last step that marks a conversion, if it has no usual name such as buy.
        order: How many of the latest channels the next step depends on; 1 by default.
        between: What stands between two channels, if it is not an arrow.
        output: Write the table of channels here.
    """
    check_output(output, file)
    layout = reading.layout(step=ROW)
    table = open_table(file, layout.updated(wide=not layout.by), expect="symbols", **reading.form())
    named = {"conversions": conversions, "nulls": nulls, "values": values, "counts": counts}
    if table.fixed_layout is not None:
        raise ValueError(f"{table.title} has no paths such as a > b; for a table, pass --separator")
    paths, amounts = _journeys(table, layout, _columns(table, layout, named), between)
    result = mk.attribute(paths, **amounts, order=order, conversion=conversion, separator=between)
    if output:
        write_table(output, result.table())
    print_result(vars(result), str(result))


def _columns(table: FileTable, layout: Layout, named: dict[str, Any]) -> dict[str, int]:
    """The position of the column that has each role: as named, or else by its usual name."""
    given = {role: [name] for role, name in named.items() if name}
    given |= {"paths": list(layout.columns)} if layout.columns and not layout.wide else {}
    found = {}
    for role, names in given.items():
        found[role], *others = table.select(names).values()
        if others:
            raise ValueError(f"the {role} are one column, not {listing(table.select(names))}")
    taken = {*found.values(), *table.select(layout.named).values()}
    free = [at for at in range(len(table.names)) if at not in taken]
    for role, pattern in _USUAL_NAMES.items():
        usual = [at for at in free if re.fullmatch(pattern, name_key(table.names[at]))]
        if usual and role not in found and not (role == "counts" and "nulls" in found):
            found[role] = usual[0]
    if "paths" not in found and not layout.wide:
        with_arrows = [at for at in free if are_paths(table.first_cells(at))]
        if len(with_arrows := with_arrows or [at for at in free if at not in found.values()]) != 1:
            raise ValueError(f"name the column of paths with --columns, of {listing(table.names)}")
        found["paths"] = with_arrows[0]
    unused = [table.names[at] for at in free if at not in found.values()]
    if found.keys() - given.keys() and unused and not layout.wide:
        roles = ", ".join(f"{role} from {table.names[at]!r}" for role, at in found.items())
        print_note(f"note: {table.title}: took {roles}; left out {listing(unused)}")
    return found


def _journeys(
    table: FileTable, layout: Layout, columns: dict[str, int], between: str | None
) -> tuple[Any, Any]:
    """The paths, and the other arguments of `attribute` that have a number for each."""
    amounts = {role: _amounts(table, at) for role, at in columns.items() if role != "paths"}
    if layout.wide:
        steps = [name for at, name in enumerate(table.names) if at not in columns.values()]
        at = table.select(layout.columns or [n for n in steps if n not in layout.by]).values()
        return column_values(table, list(at), "symbols").reshape(table.n_rows, -1).tolist(), amounts
    if not layout.by:
        paths = column_values(table, [columns["paths"]], "symbols")
        if len(table.names) > len(columns) and not (between or are_paths(paths)):
            raise ValueError(
                f"no row of {table.title} has a path such as a > b. If a row is one touch, name "
                "the customer's column with --by; for another mark than >, pass --between"
            )
        return paths, amounts
    data = table_data(table, layout.updated(columns=table.names[columns["paths"]]), "symbols").data
    # A conversion ends a journey, and the same customer's next touch begins another.
    amounts = {role: data.from_source_order(own) for role, own in amounts.items()}
    converted = np.flatnonzero(amounts.get("conversions", np.zeros(1))) + 1
    firsts = np.setdiff1d(np.append(data.offsets, converted), data.n_steps)
    journeys = [
        part[~is_missing(part)].tolist() for part in np.split(data.values.ravel(), firsts[1:])
    ]
    return journeys, {role: np.maximum.reduceat(own, firsts) for role, own in amounts.items()}


def _amounts(table: FileTable, column: int) -> Floats:
    """A blank is none."""
    amounts: Floats = np.nan_to_num(
        column_values(table, [column], "numbers").astype(float), posinf=-1
    )
    if (amounts < 0).any():
        raise table.error(int(amounts.argmin()), column, "it must be a number, at least 0")
    return amounts
