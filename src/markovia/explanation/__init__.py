"""`explain`: a small example worked out in full, as a course would write it."""
