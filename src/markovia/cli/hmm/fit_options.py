"""The options of `fit` and `backtest` that specify a model, and their conversion to arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from cyclopts import Group, Parameter

import markovia as mk
from markovia.cli import parsing
from markovia.cli.hmm.inputs import Specification, load_hmm, read_for_fit, read_for_model
from markovia.cli.options import ReadOptions
from markovia.cli.printing import print_note
from markovia.core.checks import whole_number
from markovia.core.labels import Labels
from markovia.core.specification import split_outside_brackets
from markovia.data.tables.table import matching
from markovia.data.time.steps import ROW
from markovia.io.tables.reading import TableData

_UNPARSED = ("emissions", "transitions", "method", "n_starts", "max_iterations", "tolerance")
"""The options that `markovia.fit` takes as they are."""


class FitArguments(NamedTuple):
    """The data, the numbers of states to try (None if implied), and `markovia.fit`'s keywords."""

    source: TableData
    n_states: list[int] | None
    keywords: dict[str, Any]


@Parameter(name="*", group=Group("The model", sort_key=10))
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The model to estimate, and the method.

    Args:
        states: Their number (3), a range to compare (2-5), or their names (calm,busy).
        order_by: Sort the states by mean, variance, a column or a symbol; or in reverse, as in
            "variance descending".
        symbols: The alphabet, as a,b,c, where the data does not show all of it.
        emissions: A family, such as gaussian, poisson, categorical or "mixture(2, gamma)"; or one
            for each column, as in "step=gamma, angle=von_mises". Text and fractions need none.
            A formula may follow a family, as in "poisson ~ dose + site".
        transitions: A formula such as "~ wind"; or "per_step(month)", "order(2)", durations,
            sparse, or continuous for continuous time, as in "continuous(year) ~ sex".
        covariates: The columns on which the transitions or a regression depend.
        known_states: The column of known states, for a supervised fit; it may have gaps.
        weights: The column of each sequence's weight.
        start: The initial distribution: stationary; a formula such as "~ sex"; or, held fixed,
            a state or a=0.3,b=0.7.
        left_to_right: Begin in the first state, and only stay or go on to the next.
        forbid: Transitions of probability 0, as from:to,from:to.
        final_state: The state in which every sequence ends.
        initial: A model file to run Baum-Welch from, in place of the multi-start search.
        frozen: The parameters of --initial to hold fixed, such as means or "transitions[a, b]".
        shared: Parameters or terms that are common to all states, as in variances,dose.
        tied: Entries that are equal, as in "means[a], means[b]". Repeat it for another tie.
        fixed: Values that are not learned, as in means=0 or "transitions[a, b]=0.01".
        prior: auto by default, which is weak; none for maximum likelihood; or pseudo-counts: a
            number, or start=1,transitions=1,emissions=0.5.
        method: em (Baum-Welch) by default, or viterbi for Viterbi training.
        n_starts: Run EM from exactly this many initial models.
        max_iterations: The limit on the iterations of each run.
        tolerance: Stop when the log-likelihood has less than this left to gain.
        seed: For the initial models; 0 by default.
    """

    states: str | None = None
    order_by: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    symbols: str | None = None
    emissions: str | None = None
    transitions: str | None = None
    covariates: list[str] | None = None
    known_states: str | None = None
    weights: str | None = None
    start: str | None = None
    left_to_right: bool = False
    forbid: list[str] | None = None
    final_state: str | None = None
    initial: str | None = None
    frozen: list[str] | None = None
    shared: list[str] | None = None
    tied: list[str] | None = None
    fixed: list[str] | None = None
    prior: str = "auto"
    method: Literal["em", "viterbi"] = "em"
    n_starts: int | None = None
    max_iterations: int | None = None
    tolerance: float | None = None
    seed: int = 0

    def arguments(self, file: str, reading: ReadOptions) -> FitArguments:
        """Read the data, and parse the options, some of which depend on it."""
        return self.arguments_for(*self.read(file, reading), among_others=False)

    def _keywords(self) -> tuple[list[int] | None, dict[str, Any]]:
        """The numbers of states, and the keywords that do not depend on the data."""
        if not (self.states or self.initial or self.known_states):
            raise ValueError("say how many states to fit, as in --states 3 or --states 2-5")
        n_states, names = parsing.parse_n_states(self.states) if self.states else (None, None)
        if n_states and len(n_states) > 1 and (self.initial or self.forbid):
            raise ValueError("--initial and --forbid fix the states, so --states takes no range")
        if self.frozen and not self.initial:
            raise ValueError("--frozen holds a model's parameters fixed; give one with --initial")
        if self.forbid and (self.left_to_right or (self.transitions or "").startswith("left")):
            raise ValueError("pass either --left-to-right or --forbid, not both")
        keywords = {name: value for name in _UNPARSED if (value := getattr(self, name)) is not None}
        keywords |= {"states": names, "order_by": self.order_by}
        keywords["seed"] = whole_number(self.seed, "--seed")
        keywords["prior"] = parsing.parse_prior(self.prior)
        keywords["allowed"] = "left_to_right" if self.left_to_right else None
        return n_states, keywords | constraint_keywords(self)

    def arguments_for(self, source: TableData, initial: Any, among_others: bool) -> FitArguments:
        """With data that has been read, and which `among_others` may have their covariates too."""
        n_states, keywords = self._keywords()
        names, keywords["initial"] = keywords["states"], initial
        if among_others and not self.covariates:
            from markovia.learning.reading import named_covariates

            given, named = source.data.covariates, named_covariates(*self._specification())
            own = {name: given[name] for name in given if matching(name, named)}
            source = replace(source, data=source.data.replace(covariates=own))
        if self.symbols:
            keywords["symbols"] = parsing.parse_symbols(self.symbols, source.data.values)
        if self.frozen:
            keywords["frozen"] = parsing.parse_frozen(self.frozen, keywords["initial"])
        if self.start or self.forbid or self.final_state:
            states = self._states(source, n_states and n_states[0], names, keywords["initial"])
            keywords["start"] = _parse_start(self.start, states)
            if self.forbid:
                keywords["allowed"] = parsing.parse_forbidden(self.forbid, states)
            keywords["final_state"] = parsing.parse_final_state(self.final_state, states)
        return FitArguments(source, n_states, keywords)

    def _specification(self) -> Specification:
        emissions = self.emissions or ("categorical" if self.symbols else None)
        return emissions, self.transitions, self.start

    def read(
        self, file: str, reading: ReadOptions, others: Sequence[Self] = ()
    ) -> tuple[TableData, Any]:
        """The data in a file, with the covariates of `others` too; and any initial model."""
        self._keywords()  # A mistake in them is named before the file is read.
        roles: dict[str, Any] = {"known_states": self.known_states, "weights": self.weights}
        if self.initial:
            model, saved = load_hmm(self.initial)
            return read_for_model(file, reading, model, saved, **roles), model
        from markovia.transitions.registry import is_continuous

        parts = [each._specification() for each in (self, *others)]
        roles["default_step"] = ROW if is_continuous(self.transitions) else None
        return read_for_fit(file, reading, parts, covariates=self.covariates, **roles), None

    def _states(self, source: TableData, count: Any, names: Any, initial: Any) -> Labels:
        """The labels that the fitted states will have, which the known states may decide."""
        from markovia.learning.specification import ModelSpecification

        if initial is not None:
            return Labels(names or initial.states)
        with source.locating():
            return ModelSpecification(source.data, count, names, self.emissions).states


DEFAULT_FIT_OPTIONS = FitOptions()


def constraint_keywords(options: Any) -> dict[str, Any]:
    """From --shared, --tied and --fixed."""
    shared, tied, fixed, split = options.shared, options.tied, options.fixed, split_outside_brackets
    return {
        "shared": shared and [name for text in shared for name in split(text)],
        "tied": tied and list(map(split, tied)),
        "fixed": fixed and parsing.parse_assignments(",".join(fixed), "--fixed"),
    }


def _parse_start(text: str | None, states: Labels) -> Any:
    from markovia.regression.terms import is_formula

    if text == "stationary" or is_formula(text):
        return text
    if text in set(map(str, states)):
        return parsing.parse_states([text or ""], states)[0]
    return parsing.parse_start(text, states)


@contextmanager
def fit_errors(source: TableData) -> Iterator[None]:
    """Locate a fit's errors in the file, and print the states that could not be named."""
    try:
        with source.locating():
            yield
    except mk.StateOrderError as error:
        for line in error.table.splitlines():
            print_note(line)
        raise ValueError(error.advice) from None
