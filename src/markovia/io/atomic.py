"""Atomic writes: a file is either complete or as it was before."""

import errno
import glob
import gzip
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from markovia.io.streams import STANDARD, PathLike, checked_path


@contextmanager
def replacing(path: PathLike, unnamed: bool = False) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if the block ends without an error.

    "-" is standard output. That, a pipe or a device cannot be replaced, and gets a copy.

    Args:
        unnamed: on Linux, give the draft no name in its folder until it is complete, so that even
            a kill leaves no part of it. The writer must do nothing with the path but open it.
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
    draft = target.with_name(f"{_draft_prefix(target)}.{secrets.token_hex(6)}.draft")
    mode, descriptor = target.stat().st_mode & 0o777 if target.exists() else 0o666, None
    if unnamed and sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # Not every file system has such files.
            descriptor = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    try:
        if descriptor is None:
            draft.touch(mode, exist_ok=False)
        yield (written := draft if descriptor is None else Path(f"/proc/self/fd/{descriptor}"))
        with written.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, written)
        if descriptor is not None:
            # Giving any `src_dir_fd` makes Python call linkat, which follows the link in /proc.
            os.link(written, draft, src_dir_fd=descriptor)
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
        if descriptor is not None:
            os.close(descriptor)


def remove_drafts(target: Path) -> None:
    """Remove the drafts of a file that killed processes have left beside it."""
    for draft in target.parent.glob(f"{glob.escape(_draft_prefix(target))}.*.draft"):
        draft.unlink(missing_ok=True)


def _draft_prefix(target: Path) -> str:
    """The name is shortened, to leave room, and its checksum keeps it apart from others."""
    return f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}"


@contextmanager
def write_text(path: PathLike | None) -> Iterator[TextIO]:
    """A UTF-8 stream into `path`: atomic, and compressed if the name ends in .gz.

    None or "-" is standard output, which is written as the text comes.
    """
    if path is None or path == STANDARD:
        yield sys.stdout
        return
    with replacing(path) as draft, draft.open("wb") as file:
        is_gzip = str(path).lower().endswith(".gz")
        sink = gzip.GzipFile("", "wb", 6, file, 0) if is_gzip else file
        with TextIOWrapper(sink, "utf-8", "backslashreplace", "\n") as stream:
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
    for source in filter(None, inputs):
        with suppress(OSError):  # A file that does not exist is the same as no other.
            status = os.fstat(0) if source == STANDARD else Path(source).expanduser().stat()
            if os.path.samestat(status, target.stat()):
                problem = f"{path} is also an input, and would be lost"
                raise ValueError(f"{problem}; name another output file")
