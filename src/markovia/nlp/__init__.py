"""Part-of-speech tagging and word segmentation, as second-order trellises for the engine."""
