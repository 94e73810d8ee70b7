"""The `markovia` command: arguments and printing, no mathematics.

Each command is a module of this package with a `command`: a function, or a Cyclopts `App` of
subcommands. It prints through `printing`, raises `ValueError` for bad input, and imports anything
heavy inside its function. `--json` and `--threads` are added to every command by `launcher`.
"""

from markovia.cli.launcher import main, register

__all__ = ["main"]

register("fit", "hmm.fit", "Learn a hidden Markov model from a file.")
register("decode", "hmm.decode", "Find the hidden state of each row.")
register("score", "hmm.score", "Say how likely the data is: in all, by sequence or row by row.")
register("forecast", "hmm.forecast", "Forecast the states and observations that follow the data.")
register("sample", "hmm.sample", "Simulate data from a model.")
register(
    "backtest",
    "hmm.backtest",
    "Refit through a sequence without looking ahead, and score each step.",
)
register("watch", "hmm.watch", "Follow a live feed, a line out for each line in.")
register("report", "hmm.report", "Write one HTML page about a model, with pictures.")
register("explain", "hmm.explain", "Work through a small example, with every number shown.")
register("show", "show", "Print a saved model.")
register("tag", "nlp.tag", "Train, apply or evaluate a part-of-speech tagger.")
register("segment", "nlp.segment", "Train, apply or evaluate a word segmenter for Chinese.")
register("chain", "chain.commands", "Fit, analyse, forecast and simulate a visible Markov chain.")
