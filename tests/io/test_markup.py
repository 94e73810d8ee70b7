"""Text that looks like a workbook's own markup stays text."""

import numpy as np
import openpyxl

from markovia.io.tables.writing import write_table


def test_rich_text_tags_stay_text(tmp_path):
    write_table(tmp_path / "a.xlsx", {"state": np.array(texts := ["<r>x</r>", "<r><t>y</t></r>"])})
    assert [row[0] for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active.values][
        1:
    ] == texts
