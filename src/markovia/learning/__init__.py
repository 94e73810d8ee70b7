"""Estimating a hidden Markov model from data. Read `fitting` first: it holds `fit`.

`specification` settles the form of the model, and `priors` its prior. `em/` runs EM from one
initial model, and `initialisation/` searches many for the best local optimum. `label_switching`
orders the states. `result` holds `Fit`, with its warnings in `diagnostics` and its standard
errors in `observed_information`. `evaluation/` compares and tests fits.
"""
