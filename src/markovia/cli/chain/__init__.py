"""`markovia chain`: its `commands`, the `analysis` report, and the `inputs` that they share."""
