"""Write api.md from the docstrings: `python docs/make_api.py`. A test keeps it current."""

import inspect
from pathlib import Path

import markovia as mk

INTRODUCTION = """# API reference

Every name of `import markovia as mk`. `help(name)` gives its arguments, shapes and an example.
[Pictures](pictures.md) lists `markovia.plot`, and [the hmmlearn page](hmmlearn.md) lists
`markovia.sklearn`. This page is made from the docstrings by `python docs/make_api.py`.
"""
SECTIONS = {
    "Hidden Markov models": ["hmm"],
    "Learning": ["learning"],
    "Emission families and formulas": ["emissions", "regression"],
    "Transitions": ["transitions", "engine"],
    "Visible chains": ["chain"],
    "Language": ["nlp"],
    "Data and files": ["data", "io", "saving"],
    "Streams, clusters and threads": ["streaming", "out_of_core", "core"],
    "Explaining": ["explanation", "report"],
}
WITH_MEMBERS = [
    "HMM",
    "MarkovChain",
    "ContinuousChain",
    "HigherOrderChain",
    "MultistateFit",
    "Tagger",
    "Tokeniser",
    "Segmenter",
    "Stream",
]


def row(name, thing):
    call = ""
    if inspect.isroutine(thing) or (
        inspect.isclass(thing)
        and not hasattr(thing, "__match_args__")
        and (not issubclass(thing, BaseException) or "__init__" in vars(thing))
    ):
        arguments = inspect.signature(thing).parameters.values()
        named = [each.name for each in arguments if each.kind == each.POSITIONAL_OR_KEYWORD]
        rest = ["…"] * (len(named) < len(arguments))
        call = f"({', '.join([each for each in named if each != 'self'] + rest)})"
    summary = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split()).replace("|", "\\|")
    return f"| `{name}{call}` | {summary} |"


def table(title, rows):
    return "\n".join([title, "", "| Name | Meaning |", "|---|---|", *rows, ""])


def members(kind):
    """Those that the model's own topics define, without the protocols beneath them."""
    beneath = {name for base in kind.__mro__ if ".core." in base.__module__ for name in vars(base)}
    for name in dir(kind):
        found = getattr(kind, name)
        if name[0] != "_" and name not in beneath:
            yield row(name, found if callable(found) else property(doc=found.__doc__))


def page():
    public = {name: getattr(mk, name) for name in mk.__all__}
    public = {name: thing for name, thing in public.items() if not inspect.ismodule(thing)}
    homes = {package: title for title, packages in SECTIONS.items() for package in packages}
    parts = [INTRODUCTION]
    for title in SECTIONS:
        names = [n for n, thing in public.items() if homes[thing.__module__.split(".")[1]] == title]
        parts.append(table(f"## {title}", [row(name, public[name]) for name in names]))
        parts += [table(f"### {n}", members(public[n])) for n in WITH_MEMBERS if n in names]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
