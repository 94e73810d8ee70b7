"""From the columns of a file or a data frame to sequences, and from results back to columns.

notation  how numbers, truth values and missing values are written
table     `Table`, the interface of files and frames, and the matching of column names
dates     written dates and times as sort keys
columns   a column's cells as numbers or symbols
ordering  rows grouped into sequences and sorted by time
roles     the role of each column, and the fields that they give
results   results per step as named columns
frames    pandas, Polars and Arrow tables as a `Table`, and `attach`
layout    `Layout`, which reads a file's `Table` as `Sequences`
"""
