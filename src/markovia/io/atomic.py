"""Writing a file so that it is either complete or as it was before."""

import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TextIO, cast

from markovia.io.streams import STANDARD, PathLike, checked_path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if the block ends without an error.

    "-" is standard output. That, a pipe or a device cannot be replaced, and gets a copy.
    """
    target = Path(checked_path(path)).expanduser()
    if path == STANDARD or (target.exists() and not target.is_file() and not target.is_dir()):
        with TemporaryDirectory() as folder, ExitStack() as stack:
            yield (draft := Path(folder, "draft"))
            sys.stdout.flush()
            sink = sys.stdout.buffer if path == STANDARD else stack.enter_context(target.open("wb"))
            shutil.copyfileobj(stack.enter_context(draft.open("rb")), sink)
            sink.flush()
        return
    check_writable(path)
    target = target.resolve()  # A link stays a link.
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.draft")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_text(path: PathLike | None) -> Iterator[TextIO]:
    """A UTF-8 stream into `path`: atomic, and compressed if the name ends in .gz.

    None or "-" is standard output, which is written as the text comes.
    """
    if path is None or path == STANDARD:
        yield sys.stdout
        return
    with replacing(path) as draft, draft.open("wb") as file:
        packed = gzip.GzipFile("", "wb", 6, file, 0) if str(path).lower().endswith(".gz") else file
        with TextIOWrapper(cast(BinaryIO, packed), "utf-8", "backslashreplace", "\n") as stream:
            yield stream


def check_writable(path: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the `inputs`."""
    if path is None or path == STANDARD:
        return
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write")
    if target.exists() and not target.is_file():
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ValueError(f"cannot write {path}: permission denied")
    if target.exists() and any(_is_same(target, source) for source in inputs if source):
        raise ValueError(f"{path} is also an input, and would be lost; name another output file")


def _is_same(target: Path, source: PathLike) -> bool:
    try:
        status = os.fstat(0) if source == STANDARD else Path(source).expanduser().stat()
    except OSError:
        return False
    return os.path.samestat(status, target.stat())
