"""Results as pandas frames."""

from collections.abc import Mapping
from typing import Any

from markovia.core.display import Displayed, Table
from markovia.core.errors import plain
from markovia.core.extras import require


def data_frame(columns: Mapping[Any, Any], index: Any = None) -> Any:
    """`index` is one of pandas', or {name: labels} for each of its levels."""
    require("pandas", "A data frame")
    import pandas as pd

    if isinstance(index, Mapping):
        levels = [pd.Index(x, name=name or None, tupleize_cols=False) for name, x in index.items()]
        index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return pd.DataFrame(dict(columns), index)


class Tabulated(Displayed):
    """A result that is one table of numbers."""

    def _table(self) -> Table:
        raise NotImplementedError

    def to_frame(self) -> Any:
        """The table that it prints, as a pandas frame with every digit."""
        table = self._table()
        columns = dict(zip(table.column_labels, zip(*table.cells, strict=True), strict=True))
        labels = (x.tolist() if hasattr(x, "tolist") else x for x in table.row_labels)
        return data_frame(columns, {table.corner: list(map(plain, labels))})
