"""The options that say what to learn, and how they become the arguments of `fit`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Group, Parameter

from markovia.cli.chain.inputs import named_states, typed_start
from markovia.cli.hmm.data import final_state_named, load_hmm, read_for_model, read_to_learn
from markovia.cli.options import Reading
from markovia.cli.printing import say

if TYPE_CHECKING:
    from markovia.io.tables.reading import TableData

_AS_TYPED = {
    "n_states=": "--states",
    "n_states": "--states",
    "initial=": "--initial",
    "emissions=": "--emissions",
    "transitions=": "--transitions",
    "allowed=": "--forbid or --left-to-right",
    "n_starts=": "--n-starts",
    "n_starts": "--n-starts",
    "max_iterations": "--max-iterations",
    "final_state": "--final-state",
    "bootstrap(fit)": "--bootstrap",
    "order_by=": "--order-by",
    "order_by": "--order-by",
    "symbols=": "--symbols",
}
_PYTHON_NAME = re.compile(rf"(?<![\w'])({'|'.join(map(re.escape, _AS_TYPED))})(?![\w'])")


class Task(NamedTuple):
    """Data, the numbers of states to try (None if the data tells), and the rest for `fit`."""

    source: "TableData"
    counts: list[int] | None
    options: dict[str, Any]


@Parameter(name="*", group=Group("The model", sort_key=10))
@dataclass(frozen=True, kw_only=True)
class Training:
    """What to learn, and how.

    Args:
        states: How many (3), a range to compare (2-5), or their names (calm,busy).
        order_by: What rises from the first state to the last: mean, variance, a column or a symbol;
            or what falls, as in "variance descending".
        symbols: The alphabet, as a,b,c, where the data does not show all of it.
        emissions: A family, such as gaussian, poisson, categorical or "mixture(2, gamma)"; or one
            for each column, as in "step=gamma, angle=von_mises". Text and fractions need none.
        transitions: Such as "logit(wind)", "per_step(month)", "order(2)", durations or sparse.
        covariates: The columns that transitions or a regression follow.
        known_states: The column of states that are known; it may have gaps.
        weights: The column of how much each sequence counts.
        start: stationary; or to hold it fixed, a state or shares such as a=0.3,b=0.7.
        left_to_right: Begin in the first state, and only stay or go on to the next.
        forbid: Moves that never happen, as from:to,from:to.
        final_state: The state in which every sequence ends.
        initial: A model file to run Baum-Welch from, in place of the search.
        frozen: What to leave as it is in --initial, such as means or "transitions[calm, busy]".
        prior: auto by default, which is weak; none for maximum likelihood; or pseudo-counts: a
            number, or start=1,transitions=1,emissions=0.5.
        method: em by default; viterbi counts along the best path only.
        n_starts: Try exactly so many starts.
        max_iterations: The limit for any one start.
        tolerance: Stop when the log-likelihood has less than this left to gain.
        seed: For the starts; 0 by default.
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
    prior: str = "auto"
    method: Literal["em", "viterbi"] = "em"
    n_starts: int | None = None
    max_iterations: int | None = None
    tolerance: float | None = None
    seed: int = 0

    def task(self, file: str, reading: Reading) -> Task:
        """Read the data, and understand the options in its light."""
        from markovia.cli.hmm import typed
        from markovia.core.checks import whole_number

        if not (self.states or self.initial or self.known_states):
            raise ValueError("say how many states to fit, as in --states 3 or --states 2-5")
        counts, names = typed.counts_or_names(self.states) if self.states else (None, None)
        if counts and len(counts) > 1 and (self.initial or self.forbid):
            raise ValueError("--initial and --forbid settle the states, so --states takes no range")
        if self.frozen and not self.initial:
            raise ValueError("--frozen keeps the values of a model; give one with --initial")
        is_left_to_right = self.left_to_right or (self.transitions or "").startswith("left")
        if self.forbid and is_left_to_right:
            raise ValueError("pass either --left-to-right or --forbid, not both")
        plain = ("emissions", "transitions", "method", "n_starts", "max_iterations", "tolerance")
        options = {name: value for name in plain if (value := getattr(self, name)) is not None}
        options |= {
            "states": names,
            "order_by": self.order_by,
            "seed": whole_number(self.seed, "--seed"),
        }
        options["prior"] = typed.prior_of(self.prior)
        options["allowed"] = "left_to_right" if self.left_to_right else None
        source, options["initial"] = self.read(file, reading)
        if self.symbols:
            options["symbols"] = typed.alphabet(self.symbols, source.data.values)
        if self.frozen:
            options["frozen"] = typed.frozen_entries(self.frozen, options["initial"])
        if self.start or self.forbid or self.final_state:
            options |= self._by_state(source, counts and counts[0], options)
        return Task(source, counts, options)

    def read(self, file: str, reading: Reading) -> tuple["TableData", Any]:
        """The data in a file, and the initial model if there is one."""
        roles = {"known_states": self.known_states, "weights": self.weights}
        if self.initial:
            model, saved = load_hmm(self.initial)
            return read_for_model(file, reading, model, saved, **roles), model
        spellings = self.emissions or (self.symbols and "categorical"), self.transitions
        return read_to_learn(file, reading, *spellings, covariates=self.covariates, **roles), None

    def _by_state(self, source: "TableData", count: Any, options: dict[str, Any]) -> dict[str, Any]:
        """The options that name states, whose labels the data may decide."""
        from markovia.cli.hmm.typed import allowed_moves
        from markovia.core.labels import Labels
        from markovia.learning.specification import ModelSpecification

        names, found = options["states"], dict[str, Any]()
        if options["initial"] is None:
            with source.locating():
                states = ModelSpecification(
                    source.data, count, names, self.emissions, *[None] * 3
                ).states
        else:
            states = Labels(names or options["initial"].states)
        if self.start == "stationary":
            found["start"] = self.start
        elif self.start in set(map(str, states)):
            found["start"] = named_states([self.start or ""], states)[0]
        else:
            found["start"] = typed_start(self.start, states)
        if self.forbid:
            found["allowed"] = allowed_moves(self.forbid, states)
        found["final_state"] = final_state_named(self.final_state, states)
        return found


DEFAULT_TRAINING = Training()


@contextmanager
def learning_from(source: "TableData") -> Iterator[None]:
    """Make a fit's complaints name the file's lines and the command's options."""
    from markovia.learning.naming import StateOrderError

    try:
        with source.locating():
            yield
    except ValueError as error:
        if isinstance(error, StateOrderError):
            for line in error.table.splitlines():
                say(line)
            raise ValueError(error.advice) from None
        raise ValueError(_PYTHON_NAME.sub(lambda name: _AS_TYPED[name[0]], str(error))) from None
