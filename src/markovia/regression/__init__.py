"""What every regression in a model shares: formulas, and Newton's method for the coefficients."""
