"""`markovia explain`."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import markovia as mk
from markovia.chain.journeys import ARROW
from markovia.cli.hmm.inputs import load_model
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import number_or_text, parse_start
from markovia.cli.printing import print_result
from markovia.io.atomic import check_writable, replacing

_MISSING, _IMAGE_FORMATS = ("?", "NA"), ("png", "svg", "pdf")


def command(
    model: str,
    /,
    *observations: str,
    start: str | None = None,
    steps: int | None = None,
    digits: int = 6,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Work through forward, backward, Viterbi and one Baum-Welch step, with every number shown.

    For example: markovia explain example:seaweed dry damp soggy

    For a visible chain: a path's probability, each step's distribution, and the stationary one.

    Args:
        model: A model file, a model typed as tables, example:seaweed or example:urns.
        observations: With spaces or commas between, and ? for a missing one; or a file.
        start: For a chain: a state, or probabilities such as a=1/3,b=2/3.
        steps: For a chain: how many transitions to follow.
        digits: The significant digits to print.
        output: Draw the trellis and its best path in this .png, .svg or .pdf file.
    """
    kind = Path(output or "").suffix[1:].lower()
    if output is not None and kind not in _IMAGE_FORMATS:
        raise ValueError(f"the trellis is drawn in a .png, .svg or .pdf file, not in {output}")
    check_writable(output, model, *filter(_is_file, observations[:1]))
    loaded, saved = load_model(model)
    is_chain = isinstance(loaded, mk.MarkovChain)
    if is_chain and output:
        raise ValueError("a visible chain has no trellis to draw; markovia report draws the chain")
    emitter = getattr(loaded, "emissions", loaded)
    symbols = loaded.states if is_chain else getattr(emitter, "symbols", None)
    by_name = {str(symbol): symbol for symbol in symbols or ()}
    if not observations and not is_chain:
        sample = f", such as {' '.join(list(by_name)[:3])}" if by_name else ""
        raise ValueError(f"give the observations after the model{sample}")
    initial = parse_start(start, loaded.states) if is_chain else start
    explain = partial(mk.explain, loaded, start=initial, steps=steps, digits=digits)
    if len(observations) == 1 and (first := observations[0]) not in by_name and _is_file(first):
        source = reading.read(first, saved, symbols, default_step=getattr(loaded, "step", None))
        with source.locating():
            example = explain(source.data)
    else:
        example = explain(
            _parse_observations(observations, by_name, loaded) if observations else None
        )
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
        for part in [word] if word in by_name else re.findall(r"[^\s,，、]+", ARROW.sub(" ", word)):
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
    if isinstance(example.model, mk.MarkovChain):
        of_chain = "path", "probability", "distributions", "stationary"
        return {"states": states, **{name: getattr(example, name) for name in of_chain}}
    names = ["observations", "probability", "log_likelihood", "alpha", "beta", "delta"]
    record = {"states": states, **{name: getattr(example, name) for name in names}}
    record["psi"] = [[None if at < 0 else states[at] for at in row] for row in example.psi]
    if example.is_possible:
        record |= {n: getattr(example, n) for n in ("path", "path_probability", "gamma", "xi")}
        record["updated"] = example.updated.parameters()
    return record
