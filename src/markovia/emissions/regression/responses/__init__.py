"""The distributions of a `GLM`, each with its link."""
