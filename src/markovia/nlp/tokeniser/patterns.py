"""What no treebank need teach: the tokens that stay whole, and the lines that may be wrapped."""

import re
from collections.abc import Iterable, Iterator

from markovia.core.types import Bools

FINAL_SIGNS = ".!?…。！？｡．؟।۔"
CLOSING_SIGNS = "\"')]}”’»」』）》】"

# Scripts from U+2000 on are left out, since Chinese puts no space after a link.
_IN_LINK = r"(?-i:[^\s<>\"()\[\]{}|\\^`«»\u2000-\U0010ffff])"
_LINK_REST = rf"(?:{_IN_LINK}|\({_IN_LINK}*\)|\[{_IN_LINK}*\])+(?<![.,;:!?'*])"
_LETTER = r"a-z0-9à-öø-ɏ"
_WHOLE = re.compile(
    rf"""
    (?P<address>
        (?<![{_LETTER}]) (?: [a-z][a-z0-9+]{{1,15}}:// | www\. | mailto: ) {_LINK_REST}
      | (?<![{_LETTER}]) [{_LETTER}][{_LETTER}_.%+'-]{{0,63}} @ [{_LETTER}]+ (?:[.-]+[{_LETTER}]+)*
      | (?<![{_LETTER}.-]) (?:[a-z0-9][a-z0-9-]*\.)+ (?-i:com|org|net|edu|gov|io) (?:\.[a-z]{{2}})?
        (?![{_LETTER}]) (?:/{_LINK_REST})?
    )
    | (?<!\d) (?:
        \d{{4}}-\d\d-\d\d T \d\d:[\d:]+ (?:\.\d+)? (?:Z|[+-]\d\d:?\d\d)?   # 2024-03-01T09:30:00Z
      | \d+ (?:-\d+){{2,}} | \d+ (?:/\d+){{2,}}                            # 2024-03-01, 1/3/2024
      | \d\d? - [a-z]{{3}} - \d{{2,4}}                                     # 1-Mar-2024
      | \d+ (?:[.,:]\d+)+ (?:e[+-]?\d+)? | \d+ e[+-]\d+                    # 1,234.5, 9:30, 1e-5
    )
    | (?<![^\s(=]) (?:[-−]\.?|\.) \d+ (?:[.,]\d+)* (?:e[+-]?\d+)?         # -0.5, .5
    """,
    re.VERBOSE | re.IGNORECASE,
)
_INNER_SIGN = re.compile(r"[.:@,/+−-](?:(?<=[.:@])[\w/]|\d|(?<=\d-)\w)\S*")
"""From a sign that every match of `_WHOLE` has, to the next space. It is far faster to find."""
_MAX_LEAD = 100
"""Characters in a match of `_WHOLE` before that sign."""

_ENDS_SENTENCE = re.compile(rf"[{FINAL_SIGNS}][{re.escape(CLOSING_SIGNS)}]*\s*$")
_ENDS_IN_ABBREVIATION = re.compile(r"(?:\b[A-Z][a-z]{0,3}|\.[a-z]|\bvs|\betc)\.\s*$")
_MAX_LINES = 1000
"""In one paragraph. The limit lets a file with no punctuation be streamed."""


def keep_whole(text: str, is_cut: Bools) -> None:
    """Remove the cuts inside links, e-mail addresses, dates and numbers."""
    for sign in _INNER_SIGN.finditer(text):
        lead = text[max(sign.start() - _MAX_LEAD, 0) : sign.start() + 1].split()[-1]
        for match in _WHOLE.finditer(text, sign.start() + 1 - len(lead), sign.end()):
            start, stop = match.span()
            is_cut[start + 1 : stop] = False
            if match["address"]:
                is_cut[start] = is_cut[stop] = True


def split_lines(text: str) -> list[str]:
    """Only what a file's reader takes for a line end counts; `str.splitlines` knows more."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def unwrapped(lines: Iterable[str]) -> Iterator[str]:
    """Paragraphs: each line is joined to the next if its sentence may run on there.

    An empty line is a paragraph of its own. No line is read ahead, so a pipe is answered at once.
    """
    held: list[str] = []
    for line in lines:
        ending = line.rstrip()[-12:]
        if held and not ending:
            yield "\n".join(held)
            held = []
        held.append(line)
        has_ended = _ENDS_SENTENCE.search(ending) and not _ENDS_IN_ABBREVIATION.search(ending)
        if has_ended or not ending or len(held) == _MAX_LINES:
            yield "\n".join(held)
            held = []
    if held:
        yield "\n".join(held)
