"""Where EM starts, and the search among the local optima that it reaches. Read `search` first."""
