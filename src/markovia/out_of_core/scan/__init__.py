"""Chunked data that is read from files. `dataset` has `scan`, which uses the other modules."""
