"""Machine wear: stages of a left-to-right model, and the life that remains in each."""
