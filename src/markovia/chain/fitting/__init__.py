"""Chains from data. In discrete time everything follows from one table, `counting.StepCounts`."""
