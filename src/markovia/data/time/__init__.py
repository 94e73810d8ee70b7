"""The times of rows: how they are written and coded, their order, and the grid that they lie on."""
