"""Chunked data that is read from files.

- `dataset`: `scan` and `Scan`.
- `files`: finding the files, and cutting each into parts that can be read alone.
- `parsing`: one part as `Sequences`, and its summary.
- `outline`: from the summaries, how the sequences run through the chunks.
- `sorting`: the external sort, for rows that are not in order.
- `writing`: the rows written out again, with their decoded states.
"""
