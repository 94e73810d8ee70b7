"""From the columns of a file or a data frame to sequences, and from results back to columns."""
