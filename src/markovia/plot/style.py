"""The look that all the pictures share. Colour is never the only thing that tells states apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

from markovia.core.display import ELLIPSIS, cell_text, width_of
from markovia.core.types import Ints

# Okabe and Ito's colours for colour-blind readers, then darker and paler ones.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#332288", "#e0d03c", "#882255", "#8c8c8c", "#222222", "#99ddcc",
)  # fmt: skip
MARKERS = {
    "o": 1, "s": 0.9, "^": 1.25, "D": 0.9, "v": 1.25, "P": 1.2,
    "<": 1.25, "X": 1.2, ">": 1.25, "*": 1.6, "h": 1.1, "p": 1.15,
}  # fmt: skip
"""With the sizes at which they cover about the same area."""
INK, GREY, PALE = "#222222", "#666666", "#d9d9d9"
WIDE = 9.0, 3.4

_CHINESE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Microsoft YaHei",
    "PingFang SC", "Hiragino Sans GB", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "SimHei",
    "Arial Unicode MS", "Droid Sans Fallback",
)  # fmt: skip
_detached = ContextVar("detached", default=False)


def colours(count: int) -> list[str]:
    """One for each state. Beyond the palette they run from dark to light, in the states' order."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.95, count))]


def marker(index: int) -> str:
    return list(MARKERS)[index % len(MARKERS)]


def text_colour(colour: Any) -> str:
    """The colour of text that can be read against this one."""
    return "black" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) > 0.5 else "white"


def label(value: Any, most: int = 28) -> str:
    """A user's name for something: on one line, not too long, and never read as mathematics."""
    text = cell_text(str(value))
    if width_of(text) > most:  # Long names often differ only at their ends.
        keep = (most - 1) * len(text) // width_of(text)
        text = text[: keep - keep // 3] + ELLIPSIS + text[len(text) - keep // 3 :]
    return text.replace("$", r"\$")


def probability_text(value: float) -> str:
    """Two digits; more where three are exact, or where two would round to 1."""
    if round(value, 3) == value or value > 10:
        return f"{value:.3g}"
    return next((text for n in range(2, 8) if (text := f"{value:.{n}g}") != "1"), "1")


def spaced(count: int, most: int) -> Ints:
    """Up to `most` of the positions below `count`, with both ends among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def largest(values: Any, most: int) -> Ints:
    """The positions of up to `most` of the largest values, in ascending order of position."""
    return np.sort(np.argsort(-values, kind="stable")[:most])


@contextmanager
def detached() -> Iterator[None]:
    """New figures are for saving: pyplot neither shows nor keeps them."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def get_axes(ax: Axes | None, size: tuple[float, float] = WIDE) -> Axes:
    """The axes to draw on, in a new figure of this size if none are given."""
    if ax is None and _detached.get():
        ax = Figure(size, layout="constrained").add_subplot()
    elif ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(axis: Any, names: Sequence[Any], room: float = np.inf, places: Any = None) -> None:
    """Names at `places`, or at 0, 1, ... They slant if longer than `room` characters."""
    shown = spaced(len(names), 40 if len(names) <= 40 else 15)
    texts = [label(names[at]) for at in shown]
    is_tight = (max(map(width_of, texts)) + 1) * len(texts) > room
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    axis.set_ticks(shown if places is None else places[shown], texts, **slant)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any], title: str = "") -> None:
    """Beside the axes, where it hides nothing."""
    shown = spaced(len(handles), len(PALETTE) + 2)
    handles, names = [handles[at] for at in shown], [label(names[at]) for at in shown]
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.3}
    look: Any = {"alignment": "left", "labelspacing": 0.3, "frameon": False, "fontsize": "small"}
    ax.legend(handles, names, title=label(title) or None, **place, **look)


def add_labels(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    """Add the captions, and a font for any Chinese, which Matplotlib's own lacks."""
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=x, ylabel=y)
    for text in ax.findobj(Text):
        if width_of(words := text.get_text()) > len(words):
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *_chinese_font()])])
            text.set_fontweight("normal")
    return ax


@cache
def _chinese_font() -> list[str]:
    # Matplotlib lists the system's fonts only once, and so misses any installed since.
    listed = {entry.fname for entry in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - listed:
        with suppress(OSError, RuntimeError):
            font_manager.fontManager.addfont(path)
    installed = set(font_manager.get_font_names())
    return [name for name in _CHINESE_FONTS if name in installed][:1]
