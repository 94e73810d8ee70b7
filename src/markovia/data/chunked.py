"""The interface of data that is not in memory, for the layers below `out_of_core`."""

from collections.abc import Iterator

from markovia.data.sequences import Sequences


class ChunkedData:
    """Sequences that are read a chunk at a time, such as a `Scan`."""

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        """Each chunk, and whether its first sequence continues the last of the chunk before."""
        raise NotImplementedError
