"""The data container, and the ways into it."""

from markovia.sequences.container import Sequences
from markovia.sequences.conversion import as_sequences

__all__ = ["Sequences", "as_sequences"]
