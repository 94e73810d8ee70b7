"""Data files as tables, and results written back beside their rows.

- `reading`: `read`, from a file to `Sequences`. `writing`: tables out.
- `table`: what the user asked for, and the table that every reader returns.
- `formats`: which reader a file needs. The readers are `delimited` (CSV), `workbooks`, `records`
  (JSON), `symbols` (FASTA and plain text) and `database` (Parquet and large CSV, by DuckDB).
- `headers` and `grid`: finding the table among titles, comments and totals.
"""
