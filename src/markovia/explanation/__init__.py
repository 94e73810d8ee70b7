"""`explain`: a small example worked out in full, as a course would write it.

`tables.py` gets α, β, δ, ψ, γ and ξ from `engine/reference.py`, `arithmetic.py` writes each entry
as a line of arithmetic, and `worked_example.py` puts those lines under the textbook's equations.
"""
