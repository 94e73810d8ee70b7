"""Models that follow a live feed."""
