"""Part-of-speech tagging. Start at `model`, which decodes a `trellis` of candidate tags."""
