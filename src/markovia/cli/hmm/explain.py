"""`markovia explain`."""

import re
from pathlib import Path
from typing import Any

import numpy as np

import markovia as mk
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import number_or_text
from markovia.cli.printing import print_result
from markovia.io.atomic import check_writable, replacing
from markovia.saving.models import load_with_reading

_MISSING, _IMAGE_FORMATS = ("?", "NA"), ("png", "svg", "pdf")


def command(
    model: str,
    /,
    *observations: str,
    digits: int = 6,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Work through forward, backward, Viterbi and one Baum-Welch step, with every number shown.

    For example: markovia explain example:seaweed dry damp soggy

    Args:
        model: A model file, example:seaweed or example:urns.
        observations: With spaces or commas between, and ? for a missing one; or a file.
        digits: The significant digits to print.
        output: Draw the trellis and its best path in this .png, .svg or .pdf file.
    """
    kind = Path(output or "").suffix[1:].lower()
    if output is not None and kind not in _IMAGE_FORMATS:
        raise ValueError(f"the trellis is drawn in a .png, .svg or .pdf file, not in {output}")
    check_writable(output, model, *filter(_is_file, observations[:1]))
    loaded, saved = load_with_reading(model)
    symbols = getattr(getattr(loaded, "emissions", loaded), "symbols", None)
    by_name = {str(symbol): symbol for symbol in symbols or ()}
    if not observations:
        sample = f", such as {' '.join(list(by_name)[:3])}" if by_name else ""
        raise ValueError(f"give the observations after the model{sample}")
    first = observations[0]
    if len(observations) == 1 and first not in by_name and _is_file(first):
        source = reading.read(first, saved, symbols, default_step=getattr(loaded, "step", None))
        with source.locating():
            example = mk.explain(loaded, source.data, digits=digits)
    else:
        values = _parse_observations(observations, by_name, loaded)
        example = mk.explain(loaded, values, digits=digits)
    text = str(example)
    if output is not None:
        from markovia.plot.style import detached

        with detached(), replacing(output) as draft:
            figure: Any = mk.plot.trellis(example).figure
            figure.savefig(draft, format=kind, dpi=150)
    print_result(_record(example), text)


def _is_file(word: str) -> bool:
    return word == "-" or bool(re.search(r"\.[A-Za-z]{2,8}$", word)) or Path(word[:200]).is_file()


def _parse_observations(words: tuple[str, ...], by_name: dict[str, Any], model: Any) -> Any:
    tokens: list[Any] = []
    for word in words:
        for part in [word] if word in by_name else re.findall(r"[^\s,，、]+", word):
            is_run = part not in by_name and set(part) <= {*by_name, "?"}
            tokens += part if is_run else [part]

    def value_of(word: str) -> Any:
        if word in by_name or word in _MISSING:
            return by_name.get(word)
        return word if by_name else number_or_text(word)

    values = np.array(list(map(value_of, tokens)), dtype=object)
    width = getattr(getattr(model, "emissions", None), "n_columns", 1)
    if len(values) % width:
        raise ValueError(f"each step needs {width} values, and {len(values)} were given")
    return values.reshape(-1, width) if width > 1 else values


def _record(example: Any) -> dict[str, Any]:
    states = example.model.states
    names = ["observations", "probability", "log_likelihood", "alpha", "beta", "delta"]
    record = {"states": states, **{name: getattr(example, name) for name in names}}
    record["psi"] = [[None if at < 0 else states[at] for at in row] for row in example.psi]
    if example.is_possible:
        record |= {n: getattr(example, n) for n in ("path", "path_probability", "gamma", "xi")}
        record["updated"] = example.updated.parameters()
    return record
