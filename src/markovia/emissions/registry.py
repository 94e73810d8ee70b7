"""The families by name, and the parser of `emissions=`, which gives a provisional family.

A specification has its options in brackets, such as "mixture(3, gamma)". Families for different
columns are written "step=gamma, angle=von_mises". A formula follows its family: "poisson ~ dose".
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from markovia.core.errors import ObservationError, UnknownNameError, listing
from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.core.specification import parsed, plain_name, split_outside_brackets, take_number
from markovia.core.types import Array
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.data.conversion import chosen_covariates, columns_at
from markovia.data.covariates import position_of
from markovia.data.tables.columns import FEW_SYMBOLS
from markovia.data.tables.notation import number
from markovia.data.tables.table import matching
from markovia.emissions.base import Builder, Emissions
from markovia.emissions.composite.independent import Independent, names_in, on_columns
from markovia.regression.formula import Formula, observed_elsewhere


class _Specification(NamedTuple):
    """A parsed `emissions=`."""

    build: Builder
    covariates: tuple[str, ...] = ()
    """Those that it names."""
    columns: tuple[str, ...] = ()
    by_column: Mapping[Any, Builder] | None = None
    """Where it names a family for each column."""


_Parser: TypeAlias = Callable[[list[str], str | None], _Specification]
"""Takes a family's options, and any formula."""


def _provisional(path: str, data: Sequences, n_states: int, **options: Any) -> Emissions:
    """Only the family that is asked for is imported."""
    module, name = path.rsplit(".", 1)
    family: type[Emissions] = getattr(import_module(f"markovia.emissions.{module}"), name)
    return family.provisional(data, n_states, **options)


def _expect(is_well_formed: bool, *examples: str) -> None:
    if not is_well_formed:
        raise ValueError(f"write this family in the form {' or '.join(map(repr, examples))}")


def _plain(path: str, **settings: Any) -> _Parser:
    def parse(options: list[str], formula: str | None) -> _Specification:
        if options:
            raise ValueError(f"this family takes no options, but got {listing(options)}")
        if formula is None:
            return _Specification(partial(_provisional, path, **settings))
        if path.startswith("gaussian"):
            return _gaussian_regression(settings.get("structure"), formula)
        return _glm(re.sub("(?<=[a-z])(?=[A-Z])", "_", path.split(".")[-1]).lower(), formula)

    return parse


def _covariates_of(formula: str | None) -> tuple[str, ...]:
    return Formula(formula).covariates if formula else ()


def _each_column(single: Builder, data: Sequences, n_states: int) -> Emissions:
    """A family of one column, for each of the data's."""
    if (count := data.values[:1].size) == 1:
        return single(data, n_states)
    return _by_column(dict.fromkeys(data.columns or range(count), single), data, n_states)


def _glm(family: str, formula: str, **options: Any) -> _Specification:
    if family == "log_densities":
        raise ValueError("log densities have no mean, so they take no formula")
    build = partial(_provisional, "regression.glm.GLM", family=family, formula=formula, **options)
    build = build if family == "multinomial" else partial(_each_column, build)
    return _Specification(build, _covariates_of(formula))


def _gaussian_regression(structure: str | None, formula: str) -> _Specification:
    if structure == "spherical":
        raise ValueError("a formula goes with gaussian, diagonal_gaussian or tied_gaussian")
    line = _regression(0, ["shared_variance"] * (structure == "tied"), formula)
    return (
        line._replace(build=partial(_each_column, line.build)) if structure == "diagonal" else line
    )


def _hamilton(options: list[str], formula: str | None) -> _Specification:
    order, flags = take_number(options, "order")
    settings = dict.fromkeys(map(plain_name, flags), True)
    is_known = settings.keys() <= {"switching_variance", "switching_lags"}
    _expect(is_known, "hamilton(4)", "hamilton(4, switching_variance, switching_lags)")
    build = partial(_provisional, "regression.hamilton.Hamilton", order=order or 1, formula=formula)
    return _Specification(partial(build, **settings), _covariates_of(formula))


def _with_trials(
    path: str, is_needed: bool, options: list[str], formula: str | None
) -> _Specification:
    name = path.split(".")[-2]
    _expect(is_needed <= len(options) <= 1, f"{name}(10)", f"{name}(column with the trials)")
    trials, names = take_number([re.sub(r"^trials\s*=\s*", "", text) for text in options], "trials")

    def build(data: Sequences, n_states: int) -> Emissions:
        chosen = names and chosen_covariates(data, names, f"this {name}", slopes=False)
        count = chosen[0] if chosen else trials
        if formula is None:
            return _provisional(path, data, n_states, trials=count)
        return _glm(name, formula, trials=count).build(data, n_states)

    return _Specification(build, (*names, *_covariates_of(formula)))


def _regression(min_lags: int, options: list[str], formula: str | None) -> _Specification:
    lags, names = take_number(options, "lags")
    flags = [name for name in names if plain_name(name) == "shared_variance"]
    names, lags = [name for name in names if name not in flags], lags or min_lags
    path = "regression.autoregression.Autoregression" if lags else "regression.family.Regression"
    settings: dict[str, Any] = {"lags": lags, "shared_variance": bool(flags), "formula": formula}
    if formula is not None:
        _expect(not names, "regression ~ wind + site", "autoregression(2) ~ wind + site")
        return _Specification(partial(_provisional, path, **settings), _covariates_of(formula))

    def build(data: Sequences, n_states: int) -> Emissions:
        chosen = chosen_covariates(data, names, "a regression") if names or not min_lags else []
        return _provisional(path, data, n_states, covariates=chosen, **settings)

    return _Specification(build, tuple(names))


def _mixture(options: list[str], formula: str | None) -> _Specification:
    count, names = take_number(options, "components")
    _expect(len(names) <= 1, "mixture(3)", "mixture(3, diagonal_gaussian)")
    inner = _parse((names[0] if names else "gaussian") + (formula or ""))
    mixture = partial(_provisional, "composite.mixture.Mixture", n_components=count or 2)
    return inner._replace(build=partial(mixture, family=inner.build))


def _zero_inflated(options: list[str], formula: str | None) -> _Specification:
    _expect(len(options) == 1, "zero_inflated(poisson)", "zero_inflated(gamma)")
    inner = _parse(options[0] + (formula or ""))
    single = partial(_provisional, "composite.zero_inflated.ZeroInflated", family=inner.build)
    return inner._replace(build=partial(_each_column, single))


FAMILIES: dict[str, _Parser] = {
    "categorical": _plain("discrete.categorical.Categorical"),
    "gaussian": _plain("gaussian.family.Gaussian"),
    "diagonal_gaussian": _plain("gaussian.family.Gaussian", structure="diagonal"),
    "spherical_gaussian": _plain("gaussian.family.Gaussian", structure="spherical"),
    "tied_gaussian": _plain("gaussian.family.Gaussian", structure="tied"),
    "poisson": _plain("discrete.poisson.Poisson"),
    "bernoulli": _plain("discrete.binomial.Bernoulli"),
    "binomial": partial(_with_trials, "discrete.binomial.Binomial", True),
    "multinomial": partial(_with_trials, "discrete.multinomial.Multinomial", False),
    "negative_binomial": _plain("discrete.negative_binomial.NegativeBinomial"),
    "exponential": _plain("continuous.exponential.Exponential"),
    "gamma": _plain("continuous.gamma.Gamma"),
    "log_normal": _plain("continuous.log_normal.LogNormal"),
    "weibull": _plain("continuous.weibull.Weibull"),
    "beta": _plain("continuous.beta.Beta"),
    "von_mises": _plain("continuous.von_mises.VonMises"),
    "student_t": _plain("continuous.student.StudentT"),
    "regression": partial(_regression, 0),
    "autoregression": partial(_regression, 1),
    "hamilton": _hamilton,
    "mixture": _mixture,
    "zero_inflated": _zero_inflated,
    "log_densities": _plain("log_densities.LogDensities"),
}
"""The parser of each family's options."""


def _parse_text(choice: str) -> _Specification:
    items = [split_outside_brackets(item, "=") for item in split_outside_brackets(choice)]
    if len(items) > 1 or (items and len(items[0]) > 1):
        _expect(all(len(item) == 2 for item in items), "step=gamma, angle=von_mises")
        keys = [tuple(split_outside_brackets(names, "+")) for names, _ in items]
        _expect(all(keys) and len(set(keys)) == len(keys), "a=gamma, b+c=gaussian")
        return _parse(dict(zip(keys, (family for _, family in items), strict=True)))
    choice, formula = without_formula(choice)
    if not choice and formula:
        return _Specification(partial(_by_default, formula), _covariates_of(formula))
    name, options = parsed(choice)
    if name.startswith("zero_inflated_"):
        return _zero_inflated([choice.strip()[len("zero_inflated_") :]], formula)
    name = re.sub(r"^(diagonal_|spherical_|tied_|)normal$", r"\1gaussian", name)
    for key, parse in FAMILIES.items():
        if key.replace("_", "") == name.replace("_", ""):
            return parse(options, formula)
    error = UnknownNameError("family", name, FAMILIES)
    if formula and not error.nearest:
        error.hint = (
            f"a family stands before the ~, as in 'poisson {formula}'; to name the observed "
            f"column too, write '{choice} = poisson {formula}'"
        )
    raise error


def without_formula(choice: str) -> tuple[str, str | None]:
    """The family's text, and any formula that says more than "~ 1"."""
    family, *terms = split_outside_brackets(f"_{choice}", "~")
    if choice.rstrip().endswith("~") or len(terms) > 1:
        raise ValueError(
            f"write a family and its formula as 'poisson ~ dose + site', not {choice!r}"
        )
    formula = f"~ {terms[0]}" if terms and terms != ["1"] else None
    return family[1:].strip(), formula


def _by_default(formula: str, data: Sequences, n_states: int) -> Emissions:
    return _parse(f"{_default_family(data)} {formula}").build(data, n_states)


def _parse(choice: Any) -> _Specification:
    if choice is None:
        return _Specification(partial(provisional, None))
    if isinstance(choice, str):
        return _parse_text(choice)
    if isinstance(choice, Mapping):
        inner = {key: _parse(family) for key, family in choice.items()}
        covariates = dict.fromkeys(name for part in inner.values() for name in part.covariates)
        names = (name for key in choice for name in (key if isinstance(key, tuple) else [key]))
        builders = {key: part.build for key, part in inner.items()}
        columns = tuple(name for name in names if isinstance(name, str))
        for key, part in inner.items():
            for name in (name for name in part.covariates if matching(name, columns)):
                if not matching(name, names_in(key)):
                    raise ValueError(observed_elsewhere(name))
        others = tuple(name for name in covariates if not matching(name, columns))
        return _Specification(partial(_by_column, builders), others, columns, builders)
    if isinstance(choice, Emissions):
        remedy = f"to start from given parameters use {option('initial')}"
        raise ValueError(f"{option('emissions')} names a family; {remedy}")
    if not callable(choice):
        raise ValueError(f"emissions must be a family's name or class, not {choice!r:.60}")
    return _Specification(getattr(choice, "provisional", choice))


def _by_column(
    builders: Mapping[Any, Builder], data: Sequences, n_states: int, left_out: Collection[int] = ()
) -> Emissions:
    """The families come in the order of the data's columns."""
    count, keys = data.values[:1].size, list(builders)
    named = [(name, key) for key in keys for name in names_in(key)]
    known = data.columns or [str(at) for at in range(count)]
    if data.columns is None and not all(name.isdecimal() for name, _ in named):
        known = [name for name, _ in named][:count]  # They name an array's columns in turn.
        known += [str(at) for at in range(len(known), count)]
    key_of: list[Any] = [None] * count
    for name, key in named:
        is_position = name.isdecimal() and name not in known and int(name) < count
        at = int(name) if is_position else position_of(name, known, "column")
        if key_of[at] is not None:
            raise ValueError(f"the column {name!r} is given two families")
        key_of[at] = key
    if None in key_of:
        raise ValueError(f"the column {known[key_of.index(None)]!r} is observed, but has no family")
    if left_out:
        data = columns_without(data, left_out)
        key_of = [key for at, key in enumerate(key_of) if at not in left_out]
        known = [name for at, name in enumerate(known) if at not in left_out]
    runs = [(key, list(run)) for key, run in groupby(range(len(key_of)), key_of.__getitem__)]
    if len(runs) > len(set(key_of)):
        raise ValueError("columns that share a family must stand side by side in the data")
    families = {}
    for key, run in runs:
        names = tuple(known[columns := slice(run[0], run[-1] + 1)])
        family: Emissions = on_columns(builders[key], data, columns, "+".join(names), n_states)
        families[names if len(names) > 1 else names[0]] = family
    if len(families) == 1 and family.memory:
        return family
    is_named = data.columns is not None or not all(name.isdecimal() for name in known)
    return Independent(families if is_named else families.values())


def provisional(
    choice: Any, data: Sequences, n_states: int, left_out: Collection[int] = ()
) -> Emissions:
    """`choice` is a string, a class, what `using` returns, {column: one of those}, or None."""
    specification = _parse(_default_family(data) if choice is None else choice)
    if specification.by_column is not None:
        return _by_column(specification.by_column, data, n_states, left_out)
    return specification.build(columns_without(data, left_out) if left_out else data, n_states)


def columns_without(data: Sequences, left_out: Collection[int]) -> Sequences:
    """The same data, less the columns at these positions."""
    return columns_at(data, [at for at in range(data.values.shape[1]) if at not in left_out])


def named_columns(choice: Any) -> list[str]:
    """The columns that a specification names, to be read as the observations.

    >>> named_columns("step=zero_inflated(gamma), x+y=gaussian")
    ['step', 'x', 'y']
    """
    return list(_parse(choice).columns)


def named_covariates(choice: Any) -> list[str]:
    """The covariates that a specification names, to be read with the data.

    >>> named_covariates("autoregression(2, wind, shared_variance)")
    ['wind']
    """
    return list(_parse(choice).covariates)


def lagged_names(choice: Any) -> list[str]:
    """The columns that one family's formula reads only at earlier steps: they may be observed."""
    if not isinstance(choice, str) or "~" not in choice or _parse(choice).by_column:
        return []
    formula = without_formula(choice)[1]
    return [name for name, lag in Formula(formula).least_lags.items() if lag] if formula else []


def _are_mostly_fractions(values: Array) -> bool:
    """Whether what cannot be read as numbers is still plainly measurements, not an alphabet."""
    distinct = Labels.seen_in(values)
    fractions = sum(bool((number(str(label).strip()) or 0) % 1) for label in distinct)
    return fractions > max(FEW_SYMBOLS, len(distinct) // 2)


def _default_family(data: Sequences) -> str:
    """The family, where the data leaves no doubt: text is symbols, and fractions are Gaussian."""
    try:
        values = as_numbers(data.values)
    except ObservationError as error:
        if data.values.dtype.kind in "Mmc":
            raise
        if data.values[:1].size > 1:
            raise ValueError(
                "the data has several columns, with symbols among them: choose one, give each a "
                f"family, as in {option('emissions', 'a=gaussian,b=categorical')}, or pass "
                "list(data) if each row is a sequence"
            ) from None
        if _are_mostly_fractions(data.values[:1000].ravel()):
            hint = f"if these values are symbols, pass {option('emissions', 'categorical')}"
            raise ObservationError(error.step, error.problem, hint) from None
        return "categorical"
    if (np.floor(values) < values).any():
        return "gaussian"
    distinct = Labels.seen_in(values.ravel())
    if len(distinct) <= 2 and values.size == len(values):
        return "categorical"
    if distinct and distinct[0] < 0:
        return "gaussian"
    choose = partial(option, "emissions")
    raise ValueError(
        f"whole numbers can be counts ({choose('poisson')}), codes ({choose('categorical')}) "
        f"or measurements ({choose('gaussian')}); say which"
    )
