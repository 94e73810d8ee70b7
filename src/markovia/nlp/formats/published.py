"""The treebanks that can be fetched, each pinned to one version. Nothing else is downloaded."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from markovia.core.errors import UnknownNameError
from markovia.core.notes import option

GITHUB = "https://raw.githubusercontent.com"
MAX_BYTES = 20_000_000
"""More than any of the files has. The rest of a longer reply is not read."""
_TIMEOUT_SECONDS = 30


class PublishedTreebank(NamedTuple):
    """The training part of a treebank of Universal Dependencies."""

    repository: str
    commit: str
    file: str
    blob_id: str
    """Git's checksum of the file."""
    credit: str
    licence: str = "CC BY-SA 4.0"
    licence_url: str = "https://creativecommons.org/licenses/by-sa/4.0/"

    def notice(self) -> str:
        """Who made it, and on what terms it may be used."""
        return (
            f"{self.repository} is the work of {self.credit} (Universal Dependencies).\n"
            f"Its licence is {self.licence}: {self.licence_url}"
        )

    def tagger_path(self) -> Path:
        """Where the tagger that was trained on it is cached."""
        from platformdirs import user_cache_path

        return user_cache_path("markovia", False) / f"{self.repository}-{self.blob_id[:8]}.json"

    def download(self, mirror: str) -> bytes:
        """The file's content, which has been checked against `blob_id`."""
        # Importing these would slow every command.
        from http.client import HTTPException
        from urllib.request import urlopen

        if not str(mirror).startswith(("https://", "http://")):
            raise ValueError(f"the mirror must begin with https:// or http://, unlike {mirror!r}")
        path = f"UniversalDependencies/{self.repository}/{self.commit}/{self.file}"
        url = f"{mirror.rstrip('/')}/{path}"
        try:
            with urlopen(url, timeout=_TIMEOUT_SECONDS) as reply:
                content: bytes = reply.read(MAX_BYTES + 1)
                n_missing = reply.length
        except (OSError, HTTPException) as error:
            remedy = f"try again, or name another server with {option('mirror')}"
            raise OSError(f"cannot download {url}: {error}; {remedy}") from None
        if len(content) > MAX_BYTES:
            raise ValueError(f"{url} is not the treebank: it has over {MAX_BYTES:,} bytes")
        if n_missing:
            raise OSError(f"the download of {url} stopped after {len(content):,} bytes; try again")
        blob_id = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        if blob_id != self.blob_id:
            raise ValueError(
                f"{url} is not the treebank: its checksum is {blob_id}, not {self.blob_id}"
            )
        return content


TREEBANKS = {
    "english": PublishedTreebank(
        "UD_English-EWT",
        "15d613d8447b3478787d4c278730a1e48a945efb",
        "en_ewt-ud-train.conllu",
        "34731d23bafeeff233fdcee18ffc0254b1aa0e28",
        "Silveira, Dozat, Manning and others",
    ),
    "chinese": PublishedTreebank(
        "UD_Chinese-GSDSimp",
        "eb3aed31ebb170897405ee5cd1db83a1a0b11864",
        "zh_gsdsimp-ud-train.conllu",
        "920b17964ee245a508b9de0f69330f3dca6b1749",
        "Shen, McDonald, Zeman, Qi and Yasuoka",
    ),
}


def published(language: str) -> PublishedTreebank:
    if (name := str(language).lower()) not in TREEBANKS:
        raise UnknownNameError("language", language, TREEBANKS)
    return TREEBANKS[name]
