"""`Formula`: the columns of a design matrix, as functions of the covariates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import product
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.errors import ObservationError, UnknownNameError, plain
from markovia.core.labels import MISSING, UNKNOWN, Labels, is_missing
from markovia.core.types import Array, Bools, Data, Floats
from markovia.core.value import Value
from markovia.data import Sequences, as_sequences
from markovia.data.covariates import numeric_covariate, position_of, resolve_covariates
from markovia.data.tables.notation import TRUTH, number
from markovia.data.tables.table import matching, text_of
from markovia.regression.factors import Factor, Rows, parsed
from markovia.regression.terms import Terms, least_lags, quoted, terms_of

MAX_COLUMNS = 2000


class Formula(Value):
    """The right side of a model formula, with what it has learned from the training data.

    A fit makes one from text such as "~ dose * site + cyclic(hour, 24)". A categorical covariate
    has a column for each level but the first, which is the reference.

    Args:
        levels: of each categorical factor.
        constants: of each factor that has any, such as a spline's knots.
        typical: the mean of each covariate, or its reference level. It stands in where a value is
            not named, and for the lags before a sequence begins.
        observed: the observed columns whose lags it reads, with their positions.
        terms: the factors of each term, as parsed from the text.

    >>> formula = Formula("~ log(dose) + site", levels={"site": ["a", "b", "c"]})
    >>> formula.names
    ('log(dose)', 'site[b]', 'site[c]')
    >>> formula.at({"dose": 1, "site": "c"})
    array([[0., 0., 1.]])
    """

    text: str
    levels: dict[str, Labels] | None
    constants: dict[str, list[Floats]] | None
    typical: dict[str, Any] | None
    observed: dict[str, int] | None
    terms: Terms
    least_lags: dict[str, int]
    """Of each column that it reads."""
    covariates: tuple[str, ...]
    lags: int
    """How many earlier rows it reads."""
    _factors: dict[str, Factor]

    def __init__(
        self,
        text: str,
        levels: Mapping[str, Iterable[Any]] | None = None,
        constants: Mapping[str, Iterable[Any]] | None = None,
        typical: Mapping[str, Any] | None = None,
        observed: Mapping[str, int] | None = None,
        terms: Iterable[Iterable[str]] | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise ValueError(f"a formula is text, such as '~ dose + site', not {text!r:.60}")
        terms = terms_of(text) if terms is None else tuple(tuple(map(str, each)) for each in terms)
        factors = {factor: parsed(factor) for term in terms for factor in term}
        if any(len(term) > 1 and factors[f].function == "offset" for term in terms for f in term):
            raise ValueError(f"in the formula {text!r}, an offset must be a term of its own")
        listed = {name: list(labels) for name, labels in (levels or {}).items()}
        for name in listed.keys() - {factor.name for factor in factors.values()}:
            raise UnknownNameError("term", name, (factor.name for factor in factors.values()))
        lags, observed = least_lags(terms), dict(observed or {})
        self._set(
            text=text,
            terms=terms,
            levels={n: Labels.of(own, len(own), "level") for n, own in listed.items()} or None,
            constants={
                name: [numbers(each, "constants", 1) for each in own]
                for name, own in (constants or {}).items()
            }
            or None,
            typical={name: plain(value) for name, value in (typical or {}).items()} or None,
            observed={name: whole_number(at, "observed") for name, at in observed.items()} or None,
            least_lags=lags,
            covariates=tuple(name for name in lags if name not in observed),
            lags=max((lag for factor in factors.values() for _, lag in factor.reads), default=0),
            _factors=factors,
        )

    @classmethod
    @lru_cache(maxsize=64)
    def linear(cls, covariates: tuple[str, ...]) -> Self:
        """An intercept, and a slope for each of these."""
        terms = [(quoted(name),) for name in covariates]
        return cls(f"~ {' + '.join(name for (name,) in terms) or 1}", terms=[(), *terms])

    def fitted(self, data: Data, may_read_observed: bool = False) -> Self:
        """The same formula, with the levels, knots and typical values of this data.

        >>> Formula("~ scale(x)").fitted({"x": [1, 2, 3], "y": [0, 0, 1]}).at({"x": 4})
        array([[2.]])
        """
        data = as_sequences(data, None, () if isinstance(data, Sequences) else self.covariates)
        observed, known = {}, [*data.covariates, *(data.columns or ())]
        for name, lag in self.least_lags.items():
            if own := matching(name, data.columns or ()):
                if not (may_read_observed and lag):
                    raise ValueError(_observed_column(name, may_read_observed))
                observed[name] = own[0]
            elif not matching(name, known):
                if not data.covariates:
                    raise ValueError(_lacking(name))
                raise UnknownNameError("covariate", name, known)
        self = self.replace(observed=observed, levels=None, constants=None, typical=None)
        rows, levels = self._rows(data), {}
        constants, typical = dict[str, Any](), dict[str, Any]()
        for factor in self._factors.values():
            values = factor.evaluate(rows, learned := list[Floats](), learns=True)
            constants |= {factor.name: learned} if learned else {}
            role = "columns" if factor.source in observed else "covariates"
            declared = data.levels.get((role, factor.source))
            if declared or factor.function == "C" or values.dtype.kind in "OU":
                levels[factor.name] = _levels(factor, values, declared.labels if declared else ())
                typical |= {factor.source: levels[factor.name][0]} if factor.source else {}
        for name in (name for name in self.least_lags if name not in typical):
            column = rows.column(name)
            if not len(column := column[~is_missing(column)]):
                raise ValueError(f"every value of the covariate {name!r} is missing")
            is_text = column.dtype.kind in "OU"
            typical[name] = (
                Labels.seen_in(column)[0] if is_text else float(column[: data.n_sampled].mean())
            )
        # The mean of a covariate need not be a level of C(x // 10), or suit log(abs(x)).
        new = self.replace(levels=levels, constants=constants, typical=typical)
        try:
            new.at()
        except ValueError:
            row = int(np.isnan(new.matrix(data)).sum(axis=1).argmin())
            typical |= {name: rows.column(name)[row] for name in self.least_lags}
        return new.replace(typical=typical)

    # The columns

    @cached_property
    def _layout(self) -> list[list[tuple[Factor, int, list[str]]]]:
        """For each term, each factor with the first of its columns in use, and their names.

        As in R, a categorical factor loses its first level if the term without it is there too.
        """
        layout, spanned = [], {frozenset(term) for term in self.terms}
        for term in filter(None, self.terms):
            layout.append(coded := list[tuple[Factor, int, list[str]]]())
            for factor in map(self._factors.__getitem__, term):
                rest = frozenset(term) - {factor.text}
                if (levels := (self.levels or {}).get(factor.name)) is not None:
                    first = int(rest in spanned)
                    spanned.add(rest)
                    names = [f"{factor.name}[{level}]" for level in levels[first:]]
                    coded.append((factor, first, names))
                elif factor.function == "C":
                    raise ValueError(f"{factor.name} needs levels: pass Formula(text).fitted(data)")
                else:
                    blank = self._evaluate(factor, Rows(lambda _: np.full(1, np.nan), None))
                    each = (f"{factor.name}[{factor.suffix(at)}]" for at in range(len(blank)))
                    coded.append((factor, 0, list(each) if len(blank) > 1 else [factor.name]))
        count = sum(math.prod(len(names) for *_, names in term) for term in layout)
        whole_number(count, f"the number of columns of {self.text!r:.80}", 0, MAX_COLUMNS)
        return layout

    @cached_property
    def term_of(self) -> dict[str, str]:
        """The term to which each column belongs, by the column's name."""
        return {
            ":".join(names): ":".join(factor.name for factor, *_ in term)
            for term in self._layout
            for names in product(*(names for *_, names in term))
        }

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the columns of the design matrix. The intercept is not among them."""
        return tuple(self.term_of)

    @cached_property
    def is_free(self) -> Bools:
        """(1 + columns,) which coefficients are learned: not an offset's, or a removed intercept.

        Those are 1 and 0.
        """
        offsets = {factor.name for factor in self._factors.values() if factor.function == "offset"}
        return np.array(
            [() in self.terms, *(term not in offsets for term in self.term_of.values())]
        )

    # The design matrix

    def matrix(self, data: Sequences) -> Floats:
        """(steps, columns) column-major, with NaN where a covariate or a lag is missing."""
        return self._matrix(self._rows(data), data.n_steps)

    def at(
        self, covariates: Mapping[str, Any] | None = None, defaults: Mapping[str, Any] | None = None
    ) -> Floats:
        """(n, columns) where covariates keep these values, each one or a list of n.

        Any that is not named has its value in `defaults`, or else its typical one.
        """
        names = tuple(self.least_lags)
        if not isinstance(covariates, Mapping | None):
            raise ValueError(f"give the values by name, as in {{{(*names, 'x')[0]!r}: 1}}")
        values = dict(defaults or self.typical or {})
        for name, value in (covariates or {}).items():
            values[names[position_of(name, names, "covariate")]] = value
        columns = resolve_covariates(values, names, None)
        if len(shape := np.broadcast_shapes((1,), *map(np.shape, columns.values()))) > 1:
            raise ValueError(f"each covariate takes a number or a list of them, not shape {shape}")
        for name in (name for name in names if is_missing(columns[name]).any()):
            raise ValueError(f"{name} must be finite, but it is missing")
        try:
            rows = Rows(lambda name: _finite(name, np.broadcast_to(columns[name], shape)), None)
            return self._matrix(rows, shape[0])
        except ObservationError as error:
            raise ValueError("; ".join(filter(None, (error.problem, error.hint)))) from None

    @cached_property
    def typical_row(self) -> Floats:
        """(columns,) at the typical values; zeros if there are none."""
        is_known = (self.typical or {}).keys() >= self.least_lags.keys()
        return self.at()[0] if is_known else np.zeros(len(self.names))

    def require(self, columns: Floats, hint: str) -> None:
        """Refuse rows of a `matrix` in which a value is missing."""
        if (is_lacking := np.isnan(columns)).any():
            step, at = (int(index) for index in np.argwhere(is_lacking)[0])
            term = list(self.term_of.values())[at]
            raise ObservationError(step, f"the covariate {term!r} is missing", hint)

    def _rows(self, data: Sequences) -> Rows:
        def column(name: str) -> Array:
            if self.observed and name in self.observed:
                return data.values.reshape(data.n_steps, -1)[:, self.observed[name]]
            known = [name] if name in data.covariates else list(data.covariates)
            if not (positions := matching(name, known)):
                raise ValueError(_lacking(name))
            return _finite(name, data.covariates[known[positions[0]]])

        return Rows(column, data.offsets, data.n_sampled)

    def _matrix(self, rows: Rows, count: int) -> Floats:
        matrix, first, layout = np.empty((len(self.names), count)), 0, self._layout
        evaluated = {text: self._evaluate(factor, rows) for text, factor in self._factors.items()}
        for term in layout:
            parts = [evaluated[factor.text][skipped:] for factor, skipped, _ in term]
            columns = reduce(lambda a, b: (a[:, None] * b).reshape(-1, count), parts)
            matrix[first : (first := first + len(columns))] = columns
        return matrix.T

    def _evaluate(self, factor: Factor, rows: Rows) -> Floats:
        """(columns, rows) with an indicator for every level."""
        values = factor.evaluate(rows, list((self.constants or {}).get(factor.name, ())))
        if (levels := (self.levels or {}).get(factor.name)) is None:
            return np.atleast_2d(numeric_covariate(factor.source or factor.name, values))
        codes = level_codes(levels, values, factor.source or factor.name)
        return np.where(codes == MISSING, np.nan, np.arange(len(levels))[:, None] == codes)

    def as_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those of a component with this design, which takes a formula or else covariates."""
        return {
            n: x for n, x in arguments.items() if n != "covariates" or "formula" not in arguments
        }

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


def chosen_formula(
    formula: Formula | str | None, covariates: str | Iterable[str] | None, width: int
) -> Formula:
    """That of a component with so many slopes. Plain `covariates` are "x0", ... if not named."""
    if formula is not None:
        formula = formula if isinstance(formula, Formula) else Formula(formula)
        if covariates is not None:
            raise ValueError("give a formula or the names of covariates, not both")
        if len(formula.names) != width:
            raise ValueError(f"the formula needs a slope for each of {formula.names}, not {width}")
        return formula
    covariates = (f"x{at}" for at in range(width)) if covariates is None else covariates
    names = (covariates,) if isinstance(covariates, str) else tuple(map(str, covariates))
    if not len(names) == len(set(names)) == width:
        raise ValueError(f"the slopes need {width} distinct covariate(s), not {names}")
    return Formula.linear(names)


def described(values: Mapping[str, Any]) -> str:
    """Values of covariates, for a title."""
    shown = (f"{value:.6g}" if isinstance(value, float) else value for value in values.values())
    return ", ".join(f"{name} = {value}" for name, value in zip(values, shown, strict=True))


def level_codes(levels: Labels, values: Array, name: str) -> Any:
    """The position of each value, or `MISSING`. A file may give the level "01" as the number 1."""
    codes = levels.codes(values)
    if codes.min() == UNKNOWN:
        others, keys = np.flatnonzero(codes == UNKNOWN), list(map(_value_of, levels))
        spellings = {key: at for at, key in enumerate(keys) if keys.count(key) == 1}
        codes[others] = [spellings.get(_value_of(v), UNKNOWN) for v in values[others].tolist()]
    if codes.min() == UNKNOWN:
        step = int(codes.argmin())
        error = UnknownNameError("level", plain(values[step]), levels)
        problem = f"the covariate {name!r} has the new level {error.name!r}"
        raise ObservationError(step, problem, f"the fit never saw it; {error.hint}")
    return codes


@lru_cache(maxsize=MAX_COLUMNS)
def _value_of(level: Any) -> Any:
    text = text_of(level)
    return TRUTH.get(text.casefold(), text) if (value := number(text)) is None else value


def _levels(factor: Factor, values: Array, declared: Sequence[Any]) -> Labels:
    """Those that occur: the reference, then the others in their declared order, or else sorted."""
    seen, ranks = Labels.seen_in(values), {text_of(level): at for at, level in enumerate(declared)}
    levels = sorted(seen, key=lambda level: ranks.get(text_of(level), len(ranks)))
    if len(levels) < 2:
        problem = f"the covariate {factor.name!r} never changes"
        raise ValueError(f"{problem}, so it has no effect of its own to learn; leave it out")
    if len(levels) > MAX_COLUMNS:
        problem = f"{factor.name!r} is taken for categorical, and has {len(levels):,} levels"
        raise ValueError(f"{problem}, above the limit of {MAX_COLUMNS:,}")
    if factor.reference is not None:
        alike = [each for each in seen if _value_of(each) == _value_of(factor.reference)]
        given = alike[0] if len(alike) == 1 else factor.reference
        levels.remove(reference := seen[seen.position(given, "reference level")])
        levels.insert(0, reference)
    return Labels(levels)


def _finite(name: str, column: Array) -> Array:
    if column.dtype.kind == "f" and (is_infinite := np.isinf(column)).any():
        raise ObservationError(int(is_infinite.argmax()), f"the covariate {name!r} is infinite")
    return column


def _lacking(name: str) -> str:
    return (
        f"the model needs the covariate {name!r}: pass a table with that column, "
        "or give covariates= to Sequences, from_table or read"
    )


def _observed_column(name: str, may_be_lagged: bool) -> str:
    if may_be_lagged:
        return f"{name!r} is observed, so it cannot explain itself; lag({name}) can"
    return observed_elsewhere(name)


def observed_elsewhere(name: str) -> str:
    return (
        f"{name!r} is observed, so only its own family's formula can read it, as lag({name}); "
        "to use it here as a given covariate, copy it to a column of another name"
    )
