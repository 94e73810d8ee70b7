"""`Sequences`, the container of observed data, and the conversion of users' data into it."""

from markovia.data.conversion import as_sequences
from markovia.data.sequences import Sequences

__all__ = ["Sequences", "as_sequences"]
