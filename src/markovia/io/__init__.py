"""Users' files: tables and symbols in, results out, and saved models."""
