"""The part-of-speech `Tagger`, in `model`. `lexicon` proposes each word's candidate tags, `context`
rescores them, and `trellis` is the trigram HMM over them. `features` describes the words."""
