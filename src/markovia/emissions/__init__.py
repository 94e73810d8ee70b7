"""Emission families: the distribution of an observation in each state.

`base` is the protocol, and docs/families.md builds a small family on it. The families are in
`discrete`, `continuous`, `gaussian`, `regression`, `composite` and `log_densities`.

To add a built-in family, subclass `base.Emissions`; or, for a distribution of one number,
`univariate.Univariate` or `ExponentialFamily`. Name it in `registry.FAMILIES` and in
saving/registry.py, and export it from markovia/__init__.pyi. Then add a row
to tests/emissions/test_conformance.py and docs/families.md.
"""
