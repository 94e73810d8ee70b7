"""Part-of-speech tagging and word segmentation, by second-order HMMs with log-linear weights."""
