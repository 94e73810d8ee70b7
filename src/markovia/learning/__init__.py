"""Learning: one EM driver, the search for its start, and what a statistician does next."""
