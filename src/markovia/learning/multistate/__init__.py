"""Multi-state models: `fit_multistate`, and what follows from rates in continuous time."""
