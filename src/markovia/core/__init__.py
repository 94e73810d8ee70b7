"""What every layer shares: immutable values, labels, argument checks, threads and progress."""
