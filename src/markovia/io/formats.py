"""The format that the name of an output promises. A name that promises another is refused."""

import re

from markovia.io.streams import STANDARD, PathLike, suffix_of

TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".out", ".dat")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson")
"""Those that promise a table, and nothing else."""

_names_a_format = re.compile(
    r"\.([ct]sv|xls.?|ods|parquet|feather|arrow|jsonl?|ndjson|html?|pdf|png|svg|jpe?g|docx|xml"
    r"|ya?ml|toml|pkl|pickle|joblib|np[yz]|h5|mat|rds|zip|bz2|xz|zst)"
).fullmatch


def output_format(path: PathLike | None) -> str:
    """The suffix that decides how a table is written."""
    suffix = suffix_of(path or STANDARD)
    is_compressed = suffix in (".parquet", ".xlsx") and str(path).lower().endswith(".gz")
    if is_compressed or suffix not in (*TEXT_SUFFIXES, *JSON_SUFFIXES, *TABLE_SUFFIXES):
        raise ValueError(f"cannot write {path}: name a .csv, .tsv, .xlsx, .parquet or .jsonl file")
    return suffix


def check_format(path: PathLike | None, content: str, *suffixes: str) -> None:
    """Refuse, for `content` that has only these formats, a name that is known to mean another."""
    if _names_a_format(suffix := suffix_of(path or STANDARD)) and suffix not in suffixes:
        raise ValueError(
            f"cannot write {content} as {suffix}, in {path}; name a {suffixes[0]} file"
        )
