"""Work on pieces of data, shared out among the workers of a Dask cluster."""
