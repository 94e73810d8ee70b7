"""The test that every emission family passes, for families of your own."""

from markovia.testing.families import check_family

__all__ = ["check_family"]
