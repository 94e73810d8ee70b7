"""The list of commands, their shared options, and the entry point that reports their errors."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import App, CycloptsError, Group, Parameter

import markovia
from markovia.cli.printing import print_note, reporting

COMMANDS = {
    "fit": ("hmm.fit", "Estimate a hidden Markov model from a file."),
    "multistate": ("hmm.multistate", "Estimate rates in continuous time, from visits."),
    "decode": ("hmm.decode", "Find the hidden state of each row."),
    "score": ("hmm.score", "Compute the log-likelihood: in all, by sequence or by row."),
    "forecast": ("hmm.forecast", "Forecast the states and observations that follow the data."),
    "sample": ("hmm.sample", "Simulate data from a model."),
    "backtest": ("hmm.backtest", "Refit along a sequence, and score each step out of sample."),
    "watch": ("hmm.watch", "Filter a live feed, with a line out for each line in."),
    "update": ("hmm.update", "Learn from new rows or a live feed, by online EM."),
    "wear": ("hmm.wear", "Learn how machines wear, and predict their remaining life."),
    "report": ("hmm.report", "Write one HTML page about a model, with plots."),
    "explain": ("hmm.explain", "Work through a small example, with every number shown."),
    "show": ("show", "Print a saved model."),
    "tag": ("nlp.tag", "Train, apply or evaluate a part-of-speech tagger."),
    "segment": ("nlp.segment", "Train, apply or evaluate a word segmenter for Chinese."),
    "chain": ("chain", "Fit, analyse, forecast and simulate a visible Markov chain."),
    "attribute": ("attribute", "Share conversions among the channels of customers' journeys."),
}
"""Each command's module, which is imported only when it is used, and its summary."""

app = App(
    name="markovia",
    help="Markov chains and hidden Markov models.",
    version=markovia.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    help_format="markdown",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
app.meta.suppress_keyboard_interrupt = False
_EVERY_COMMAND = Group("Options of every command", sort_key=100)
for position, (name, (module, summary)) in enumerate(COMMANDS.items(), 1):
    app.command(f"markovia.cli.{module}:command", name=name, help=summary, sort_key=position)


@app.meta.default
def _launch(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    json: Annotated[bool, Parameter(group=_EVERY_COMMAND, help="Print JSON.")] = False,
    threads: Annotated[
        int | None, Parameter(group=_EVERY_COMMAND, help="Threads to use; by default, every core.")
    ] = None,
) -> None:
    if threads is not None:
        markovia.set_threads(threads)
    try:
        with reporting(json):
            app(tokens)
    finally:
        if threads is not None:
            markovia.set_threads(None)


class _WithoutPandas:
    """Hides pandas, which is slow to load, from Arrow. Only the parser of formulas needs it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and "formulaic" not in sys.modules:
            raise ModuleNotFoundError(name, name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    if arguments is None:
        # Only when run as a program. Searching Numba's objects for cycles, as they are imported
        # and again at exit, would take much of a short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        sys.meta_path.insert(0, _WithoutPandas())
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app.meta(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        # The reader has closed the pipe, and Python would flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("there is not enough memory for this job")
    except (ValueError, ModuleNotFoundError) as error:
        return _fail(str(error))
    return 0


def _fail(message: str, status: int = 1) -> int:
    print_note(f"markovia: {message}")
    return status
