"""Word segmentation. Start at `model`, which decodes a `trellis` over the `units` of a text."""
