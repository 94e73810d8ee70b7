"""`markovia chain`: the commands for a visible chain."""

from collections.abc import Callable

from cyclopts import App

from markovia.cli.chain import analyse, cohort, fit, forecast

command = App(name="chain", help="Fit, analyse, forecast and simulate a Markov chain.")
_COMMANDS: tuple[Callable[..., None], ...] = (
    fit.fit, analyse.analyse, forecast.forecast, forecast.shares, forecast.passage, cohort.cohort,
    fit.matrix, forecast.simulate,
)  # fmt: skip
for position, function in enumerate(_COMMANDS):
    command.command(function, sort_key=position, alias=["analyze"] * (function is analyse.analyse))
