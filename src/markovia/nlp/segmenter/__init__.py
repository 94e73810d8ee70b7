"""The word `Segmenter`, in `model`. It gives BMES tags to the `units` of a text, on a `trellis`
with log-linear `features` and a user's `dictionary`. `training` estimates the weights."""
