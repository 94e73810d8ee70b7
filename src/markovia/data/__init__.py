"""The data container, and the ways into it."""

from markovia.data.conversion import as_sequences
from markovia.data.sequences import Sequences

__all__ = ["Sequences", "as_sequences"]
