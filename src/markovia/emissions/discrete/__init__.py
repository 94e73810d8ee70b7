"""Families of symbols and counts, one to a file. `counts` holds what they share."""
