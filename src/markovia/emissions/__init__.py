"""Families of distributions for what each hidden state gives off. `base` has the protocol."""
