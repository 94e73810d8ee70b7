"""Loading an HMM, and reading the data for it or for a fit: into memory, or as a scan."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cyclopts import Group, Parameter

import markovia as mk
from markovia.cli.options import DEFAULT_READ_OPTIONS, ReadOptions, Saved
from markovia.cli.parsing import covariate_kinds
from markovia.core.specification import split_outside_brackets as split
from markovia.data.tables.layout import Expected, with_symbols_in
from markovia.data.tables.table import name_key
from markovia.io.atomic import check_writable
from markovia.io.streams import local_path
from markovia.io.tables.reading import TableData
from markovia.saving.models import is_saved_model, load_with_reading

Unknown = Literal["error", "missing", "rare"]
Specification = tuple[str | None, str | None, str | None]
"""The text of --emissions, --transitions and --start."""


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """How inference treats known states and unknown symbols.

    Args:
        known_states: The column of known states; it may have gaps.
        unknown: Whether a symbol that the model lacks is an error (the default), missing, or
            rare, which gives it the model's probability of a rare symbol.
    """

    known_states: str | None = None
    unknown: Unknown = "error"


@Parameter(name="*", group=Group("Large data", sort_key=60))
@dataclass(frozen=True, kw_only=True)
class Scale:
    """Where the work is done.

    Args:
        scan: Read FILE a chunk at a time, as a folder or a quoted pattern always is.
        cluster: Share the work among Dask workers: a scheduler's address, or local to start some.
    """

    scan: bool = False
    cluster: str | None = None

    @contextmanager
    def reading(
        self, file: str, reading: ReadOptions, *outputs: str | None
    ) -> Iterator[ReadOptions]:
        """`reading`, or one that scans `file`. None of the `outputs` may be among its files."""
        path = Path(file).expanduser()
        is_many = path.is_dir() or (any(mark in file for mark in "*?[") and not path.exists())
        if not (self.scan or self.cluster or is_many):
            yield reading
            return
        from markovia.out_of_core.cluster import connected
        from markovia.out_of_core.scan.files import files_named

        files = files_named(file)
        for output in outputs:
            check_writable(output, *files)
        with connected(self.cluster) if self.cluster else nullcontext() as client:
            scanning = _ScanReading(**asdict(reading))
            scanning.file, scanning.client = file, client
            yield scanning


DEFAULT_INFERENCE = InferenceOptions()
DEFAULT_SCALE = Scale()


class _ScanReading(ReadOptions):
    """Reads only the head of `file`, on which options are checked. `scan_of` gives all of it."""

    file: str
    client: Any

    def read(
        self, path: str, saved: Saved = None, expect: Expected = None, **roles: Any
    ) -> TableData:
        from markovia.out_of_core.scan.dataset import ScanHead

        if path != self.file:
            return super().read(path, saved, expect, **roles)
        layout = self.layout(saved, **roles)
        scan: Any = mk.Scan(path, layout, self.expect or expect, **self.form(saved))
        scan = scan if self.client is None else mk.on_cluster(scan, self.client)
        return ScanHead(scan.head.table, scan.layout, scan.head.data, scan)


def scan_of(source: TableData, **unavailable: Any) -> "mk.Scan | None":
    """The scan that a source is the head of, if it is. Options that need memory must be unset."""
    scan: mk.Scan | None = getattr(source, "scan", None)
    for name, value in unavailable.items():
        if scan is not None and value:
            raise ValueError(
                f"--{name.replace('_', '-')} needs its data in memory: name one file, "
                "without --scan or --cluster"
            )
    return scan


def load_model(path: str) -> tuple[Any, dict[str, Any]]:
    """A saved model, and how its data is read; or an HMM or a chain that is typed as tables."""
    if is_saved_model(path) or not local_path(path).is_file():
        return load_with_reading(path)
    from markovia.saving.tables import holds_hmm

    if holds_hmm(path):
        return mk.read_hmm(path), {}
    try:
        return mk.read_chain(path), {}
    except ValueError as error:
        raise ValueError(
            f"{path} is not a saved model, nor an HMM's tables of start, transitions and "
            f"emissions, nor a transition matrix ({error})"
        ) from None


def load_hmm(path: str, or_wear: bool = False) -> tuple[Any, dict[str, Any]]:
    """A saved HMM, and how its data is read."""
    model, saved = load_model(path)
    if not isinstance(model.hmm if or_wear and hasattr(model, "lives") else model, mk.HMM):
        kind = type(model).__name__
        commands = {"Tagger": "tag", "Segmenter": "segment", "WearModel": "wear"}
        command = commands.get(kind, "chain" * ("Chain" in kind))
        hint = f"; see markovia {command} --help" if command else ""
        raise ValueError(f"{path} holds a {kind}, not an HMM{hint}")
    return model, saved


def read_for_model(
    file: str, reading: ReadOptions, model: "mk.HMM", saved: Mapping[str, Any], **roles: Any
) -> TableData:
    """The data in a file, in the columns that the model and its saved settings name."""
    kinds = expected_by(model)
    source = reading.read(file, read_settings(model, saved), kinds, **roles)
    return matched_to_model(source, reading, model)


def matched_to_model(source: TableData, reading: ReadOptions, model: "mk.HMM") -> TableData:
    """Data with as many columns as the model observes, under names that it knows."""
    from markovia.inference.encoding import model_columns, observed_columns

    data, count = source.data, model.emissions.n_columns
    observed = observed_columns(model, range(width := data.values[:1].size))
    is_by_state = not model.columns and model_columns(model, lambda: data.columns or ())
    if len(observed) != count and not is_by_state:
        raise ValueError(
            f"the model observes {count} column(s), but {source.table.title} gives {width}; "
            "name them with --columns, or pass --wide if each row is a sequence"
        )
    if reading.columns and data.columns and model.columns:
        in_file, in_model = (list(map(name_key, names)) for names in (data.columns, model.columns))
        # Other names stand for the model's columns by position, unless that would swap two.
        expected = dict(zip(observed, in_model, strict=True))
        if all(name == expected.get(at) or name not in in_model for at, name in enumerate(in_file)):
            renamed = data.replace(columns=model.columns if width == count else None)
            return replace(source, data=renamed)
    return source


def read_settings(model: "mk.HMM", saved: Mapping[str, Any]) -> dict[str, Any]:
    """A model file's settings for reading, with only the columns that the model observes."""
    from markovia.inference.encoding import observed_columns

    columns = DEFAULT_READ_OPTIONS.layout({"columns": model.columns, **saved}).columns
    of_model = {
        "left_out": model.left_out,
        "default_step": model.step,
        "covariates": model.covariates,
    }
    return {**saved, "columns": observed_columns(model, columns), **of_model}


def read_for_fit(
    file: str,
    reading: ReadOptions,
    specifications: Sequence[Specification],
    kinds: Expected = None,
    **roles: Any,
) -> TableData:
    """The data in a file, with the columns and covariates that the specifications name.

    `kinds` says what the columns hold, in place of what their families suggest.
    """
    from markovia.emissions import registry
    from markovia.learning.reading import named_covariates

    emissions = specifications[0][0]
    chosen = reading.layout(None).columns
    named = dict.fromkeys(
        n for each in specifications for n in named_covariates(*each, chosen, True)
    )
    implied = {"columns": registry.named_columns(emissions), "covariates": list(named)}
    texts = " ".join(text or "" for each in specifications for text in each)
    levels = [name for name in named if re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", texts)]
    expected = with_symbols_in(levels, kinds or _specified_kinds(emissions))
    source = reading.read(file, implied, expected, **roles)
    if source.table.fixed_layout and (reading.by or reading.sort_by or any(roles.values())):
        raise ValueError(
            f"{source.table.title} was read as a run of symbols, which has no columns to name; "
            "if it is a table, pass --separator"
        )
    values, names = source.data.values, source.layout.columns
    has_text = values.dtype.kind in "OU" and emissions is None
    if values[:1].size > 1 and not kinds and (has_text or emissions == "categorical"):
        first, second, *_ = names or source.table.names
        families = [
            "categorical" if any(isinstance(cell, str) for cell in cells) else "gaussian"
            for cells in values[:100].T
        ]
        raise ValueError(
            f"{source.table.title} gives {values.shape[1]} columns, with symbols among them: "
            "choose with --columns, pass --wide if each row is a sequence, or give each a family, "
            f'as in --emissions "{first}={families[0]}, {second}={families[1]}"'
        )
    return source


def expected_by(model: "mk.HMM") -> Any:
    """What the model's columns and covariates hold."""
    return with_symbols_in(covariate_kinds(model), _value_kinds(model.emissions, model.columns))


def _value_kinds(family: Any, columns: tuple[str, ...] | None) -> Any:
    """Whether each column of a family holds numbers or symbols."""
    if hasattr(family, "codes") and (family.symbols or family.codes.array.dtype.kind in "OU"):
        return "symbols"
    if hasattr(family, "codes"):
        return _value_kinds(family.family, columns)
    if not hasattr(family, "families"):
        return getattr(family, "components", family).symbols or "numbers"
    kinds = [
        _value_kinds(part, None) for part in family.parts().values() for _ in range(part.n_columns)
    ]
    return dict(zip(columns or (), kinds, strict=False))


def _specified_kinds(emissions: str | None) -> Any:
    """Whether each column holds numbers or symbols, from the text of --emissions."""
    if emissions is None:
        return None
    items = [split(item, "=") for item in split(emissions)]
    families = [item[-1].partition("~")[0].lower() for item in items]
    kinds = ["symbols" if "categorical" in family else "numbers" for family in families]
    if len(items[0]) == 1:
        return kinds[0] if families[0].strip() else None
    return {n: kind for item, kind in zip(items, kinds, strict=True) for n in split(item[0], "+")}
