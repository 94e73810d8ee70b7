"""Inference (`stream`) and learning (`online`) on data that arrives a row or a batch at a time."""
