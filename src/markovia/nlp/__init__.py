"""Part-of-speech tagging (`tagger`), word segmentation (`segmenter`) and their files (`formats`).

Both models are second-order HMMs with log-linear weights added, trained supervised and decoded by
the engine. They share `kneser_ney` and `loglinear` for estimation, `tables` and `hashed` for their
weights, `characters` and `sentences` for text, and `scoring` for evaluation.
"""
