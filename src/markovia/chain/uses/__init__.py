"""The classic uses of a visible chain: attribution, cohorts, market share and credit ratings."""
