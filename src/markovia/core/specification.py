"""The parser of specifications: a name with options in brackets, such as "mixture(3, gamma)"."""

import re
from typing import Any

from markovia.core.checks import whole_number


def plain_name(name: str) -> str:
    """A name in lower case, with underscores between its words."""
    return re.sub("[- ]", "_", name.strip().lower())


def split_outside_brackets(text: str, separator: str = ",") -> list[str]:
    """The pieces between separators, stripped, and without the empty ones."""
    items, depth, is_quoted = [""], 0, False
    for character in text:
        is_quoted ^= character == "`"
        depth += 0 if is_quoted else (character in "({[") - (character in ")}]")
        if depth < 0:
            break
        if character == separator and not (depth or is_quoted):
            items.append("")
        else:
            items[-1] += character
    if depth:
        raise ValueError(f"the brackets in {text!r} do not match")
    return [item.strip() for item in items if item.strip()]


def parsed(choice: str) -> tuple[str, list[str]]:
    """The name and its options.

    >>> parsed("Zero-inflated(mixture(2, gamma))")
    ('zero_inflated', ['mixture(2, gamma)'])
    """
    match = re.fullmatch(r"([^(]*)\((.*)\)", choice.strip())
    name, inside = match.groups() if match else (choice, "")
    return plain_name(name), split_outside_brackets(inside)


def take_number(options: list[str], name: str) -> tuple[Any, list[str]]:
    """The whole number given as "name=3" or as "3", or else None; and the other options."""
    for at, text in enumerate(options):
        if match := re.fullmatch(rf"{name}\s*=\s*(.*)|([-+.\d]+)", text, re.IGNORECASE):
            value = match[1] or match[2] or ""
            number = whole_number(int(value) if value.isdecimal() else value, name, 1)
            return number, options[:at] + options[at + 1 :]
    return None, options
