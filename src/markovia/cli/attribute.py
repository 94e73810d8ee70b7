"""`markovia attribute`."""

import re
from typing import Any

import numpy as np

import markovia as mk
from markovia.chain.journeys import are_paths
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_result
from markovia.cli.results import check_output, write_table
from markovia.core.errors import listing
from markovia.core.notes import note
from markovia.core.types import Floats
from markovia.data.tables.columns import column_values
from markovia.data.tables.layout import Layout
from markovia.data.tables.notation import amounts_in
from markovia.data.tables.table import name_key, text_of
from markovia.data.time.steps import ROW
from markovia.io.tables.reading import open_table, table_data
from markovia.io.tables.table import FileTable

_USUAL_NAMES = {
    "paths": r"(conversion|channel|customer|mcf)?(grouping)?(path|journey|channel|touchpoint)s?",
    "conversions": r"(total)?(conv(ersion)?s?|converted|purchases?|orders|keyevents)",
    "nulls": r"(total)?(nulls?|(no|non|null)conv(ersion)?s?)",
    "values": r"(total)?(conv(ersion)?|purchase)?(values?|revenue)",
    "counts": r"(total)?(counts?|n|users|customers|journeys|freq(uency)?|occurrences)",
}
"""Of the columns, as `name_key` spells them."""
_ANSWERS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}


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
        conversion: The step that marks a conversion, if it has no usual name such as buy.
        order: How many of the latest channels the next step depends on; 1 by default.
        between: What stands between two channels, if it is not an arrow.
        output: Write the table of channels here.
    """
    check_output(output, file)
    layout = reading.layout(step=ROW)
    table = open_table(file, layout.updated(wide=not layout.by), expect="symbols", **reading.form())
    named = {"conversions": conversions, "nulls": nulls, "values": values, "counts": counts}
    if not table.n_rows:
        raise ValueError(f"{table.title} has no rows of data")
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
        note(f"{table.title}: took {roles}; left out {listing(unused)}")
    return found


def _journeys(
    table: FileTable, layout: Layout, columns: dict[str, int], between: str | None
) -> tuple[Any, Any]:
    """The paths, and the other arguments of `attribute` that have a number for each."""
    amounts = {role: _amounts(table, at, role) for role, at in columns.items() if role != "paths"}
    if layout.wide:
        return _across(table, layout, set(columns.values())), amounts
    if not layout.by:
        paths = column_values(table, [columns["paths"]], "symbols")
        if len(table.names) > len(columns) and not (between or are_paths(paths)):
            raise ValueError(
                f"no row of {table.title} has a path such as a > b. If a row is one touch, name "
                "the customer's column with --by; for another mark than >, pass --between"
            )
        return paths, amounts
    data = table_data(table, layout.updated(columns=table.names[columns["paths"]]), "symbols").data
    amounts = {role: data.from_source_order(own) for role, own in amounts.items()}
    # A conversion ends a journey, and the same customer's next touch begins another.
    marks = amounts.get("conversions", amounts.get("values", np.zeros(data.n_steps)))
    firsts = np.setdiff1d(np.append(data.offsets, np.flatnonzero(marks) + 1), data.n_steps)
    if (
        len(firsts) > len(starts := data.offsets[:-1])
        and (marks[starts].repeat(data.lengths) == marks).all()
    ):
        note("a customer's rows all have one outcome, so it is that of one journey")
        firsts = starts
    parts = np.split(data.values.ravel(), firsts[1:])
    return parts, {role: np.maximum.reduceat(own, firsts) for role, own in amounts.items()}


def _across(table: FileTable, layout: Layout, taken: set[int]) -> Any:
    """The paths of a table with a column for each touch."""
    taken |= set(table.select(layout.by).values())
    named = list(table.select(layout.columns).values())
    first, *later = named or [at for at in range(len(table.names)) if at not in taken]
    own, others = set(table.cells(first).distinct), (table.cells(at).distinct for at in later)
    if not named and len(own) == table.n_rows > 2 and all(map(own.isdisjoint, others)):
        note(f"left out {table.names[first]!r}, as the names of the journeys")
    else:
        later.insert(0, first)
    return column_values(table, later, "symbols").reshape(table.n_rows, -1).tolist()


def _amounts(table: FileTable, column: int, role: str) -> Floats:
    """A blank is none."""
    cells, notation = table.cells(column), table.notation
    words = [text_of(cell).strip() for cell in cells.distinct]
    words = ["" if notation.is_missing_number(w) else _ANSWERS.get(w.casefold(), w) for w in words]
    amounts, ambiguous = amounts_in(words, notation)
    wrong, problem = np.flatnonzero(~np.isfinite(amounts) | (amounts < 0)), "is no number from 0 up"
    if not len(wrong) and ambiguous is not None and role == "values":  # A count is whole.
        wrong, problem = np.array([ambiguous]), "may have decimals or thousands; pass --decimal"
    if len(wrong):
        row = cells.first_row_of(wrong)
        raise table.error(row, column, f"{words[cells.codes[row]]!r:.60} {problem}")
    return amounts[cells.codes]
