"""Continuous families other than the Gaussian, one to a file."""
