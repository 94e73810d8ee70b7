"""Chunks on a Dask cluster."""
