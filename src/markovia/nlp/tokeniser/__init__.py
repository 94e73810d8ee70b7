"""Raw text as sentences of tokens. Start at `model`, which finds `words` and then `sentences`."""
