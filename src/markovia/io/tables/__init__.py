"""Data files as tables: `reading` picks the reader for a format, and `writing` adds results."""
