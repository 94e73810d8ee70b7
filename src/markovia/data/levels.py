"""The levels that a categorical column declares, whether or not its rows use them all."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from markovia.core.types import Label


class Levels(NamedTuple):
    """The categories of a column, as its type gives them."""

    labels: tuple[Label, ...]
    is_ordered: bool
    is_declared: bool = True
    """False if the labels were only seen in the rows, or declared for only a part of them."""


Role: TypeAlias = Literal["columns", "covariates", "known_states"]
ByColumn: TypeAlias = dict[tuple[Role, str | None], Levels]
"""By each column's role and name. Known states have no name, and nor may a lone observed column."""


def levels_of(column: Any) -> Levels | None:
    """Of a pandas categorical, a Polars Enum or Categorical, or an Arrow dictionary; else None."""
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype") and hasattr(dtype.pyarrow_dtype, "ordered"):
        column = getattr(column, "array", column).__arrow_array__()
    elif (name := type(dtype).__name__) in ("CategoricalDtype", "Enum"):
        return Levels(tuple(dtype.categories.to_list()), name == "Enum" or bool(dtype.ordered))
    elif name == "Categorical":  # Polars shares one pool of categories among unrelated columns.
        return Levels(tuple(column.drop_nulls().unique().to_list()), False, False)
    if not hasattr(type(getattr(column, "type", None)), "ordered"):
        return None
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return Levels(tuple(whole.dictionary.drop_null().to_pylist()), column.type.ordered)


def pooled(parts: Iterable[Levels | None]) -> Levels | None:
    """The levels of columns laid end to end: the longest list, then what the others add."""
    distinct = list(dict.fromkeys(parts))
    if not (categorical := [levels for levels in distinct if levels is not None]):
        return None
    longest_first = sorted(categorical, key=lambda levels: -len(levels.labels))
    return Levels(
        tuple(dict.fromkeys(label for levels in longest_first for label in levels.labels)),
        distinct[0] is not None and distinct[0].is_ordered,
        all(levels is not None and levels.is_declared for levels in distinct),
    )


def pooled_levels(columns: Iterable[Any]) -> Levels | None:
    """`pooled`, of series. Those cut from one pandas column share its type, which is read once."""
    typed = [(getattr(column, "dtype", column), column) for column in columns]
    return pooled(map(levels_of, {id(dtype): column for dtype, column in typed}.values()))


def keyed(role: Role, by_name: Mapping[Any, Levels | None]) -> ByColumn:
    """Entries for `Sequences.levels`, of those columns that have any."""
    return {(role, name): levels for name, levels in by_name.items() if levels is not None}


def renamed(levels: ByColumn, old: Iterable[str] | None, new: Iterable[str] | None) -> ByColumn:
    """The same levels, after the observed columns have taken new names in turn."""
    unnamed: Iterable[str | None] = [None]
    pairs = zip(old or unnamed, new or unnamed, strict=False)
    observed = keyed("columns", {after: levels.get(("columns", before)) for before, after in pairs})
    return observed | {key: levels[key] for key in levels if key[0] != "columns"}
