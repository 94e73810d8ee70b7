"""Families built from others, one to a file. `base` holds what they share."""
