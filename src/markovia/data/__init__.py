"""`Sequences`, the container of observed data, and the conversion of users' data into it.

Each file imports only from those above it in this list.

    arrays      lists, strings and series as NumPy arrays
    levels      the levels of categorical columns
    nesting     whether a collection holds steps or whole sequences
    tables/     columns of files and data frames (`tables.layout` also builds `Sequences`)
    gathering   tables and lists of sequences as plain fields
    covariates  covariate values, in every form in which a caller may give them
    fields      the checks that keep the fields of `Sequences` consistent
    sequences   `Sequences`
    chunked     the interface of data that is not in memory
    conversion  `as_sequences`, which reads any data with a model's columns and covariates
    joining     slices put end to end
    snapshots   copies and checksums, against later changes to the caller's arrays
    texts       a fast path for long series of strings
"""

from markovia.data.conversion import as_sequences
from markovia.data.sequences import Sequences

__all__ = ["Sequences", "as_sequences"]
