import numpy as np
from scipy import sparse

from markovia.core.display import Displayed, Table


def test_wide_characters_line_up():
    text = str(Table("", ["晴天", "rain"], ["多云"], [[0.5], [0.25]]))
    assert text.split("\n") == ["      多云", "晴天   0.5", "rain  0.25"]


def test_a_large_table_shows_its_corners_and_its_size():
    size = 100_000
    lines = str(Table("P", range(size), range(size), sparse.eye_array(size).tocsr())).split("\n")
    assert lines[0] == "P (100,000 × 100,000)"
    assert lines[-1].split() == ["99999", *"0000…0001"]
    assert len(lines) < 30


def test_users_text_is_never_markup_or_a_control_code():
    class Shown(Displayed):
        def _sections(self):
            return ["<i>\x1b[2J", Table("<b>", ["<script>"], ["a\x1b[0m"], np.array([["<img>"]]))]

    assert not any(tag in Shown()._repr_html_() for tag in ("<i>", "<b>", "<script>", "<img>"))
    assert "&lt;script&gt;" in Shown()._repr_html_()
    assert "\x1b" not in str(Shown())
