"""The ways in which hidden states follow one another. `base` has the protocol."""
