"""Model files: `models` saves and loads them, and `registry` lists the types that they may name."""
