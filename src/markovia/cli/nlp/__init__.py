"""The commands `tag` and `segment`. `corpora` reads their text and models, and writes results."""
