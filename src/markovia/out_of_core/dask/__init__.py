"""Chunks on a Dask cluster: `clients` connects data to one, and `cluster` runs the tasks."""
