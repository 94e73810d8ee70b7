"""The times of rows: their order, the step of their grid, and the steps that are absent from it."""
