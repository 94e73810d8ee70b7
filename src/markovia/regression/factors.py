"""The factors of a formula, such as `log(dose)` or `bs(lag(x), 4)`.

A factor is written as Python, but is never run as Python. Its syntax tree may hold only columns,
constants, arithmetic, comparisons and the functions named here, and `_Evaluation` walks it. So a
formula from a file or a command line can do nothing else.
"""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.errors import ObservationError, UnknownNameError
from markovia.core.labels import is_missing
from markovia.core.types import Array, Floats, Ints
from markovia.data.covariates import numeric_covariate
from markovia.regression.bases import BASES, MAX_COLUMNS

MAX_LENGTH, MAX_LAG = 500, 1000
_ELEMENTWISE: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "tanh")
} | {"I": np.positive, "offset": np.positive}
FUNCTIONS = (*_ELEMENTWISE, *BASES, "C", "lag")
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative,
    ast.UAdd: np.positive, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater,
    ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip


class Column(NamedTuple):
    name: str


class Call(NamedTuple):
    """A function or an operator. Only its operands may read columns."""

    function: Any
    """The name of a function, or the NumPy function of an operator."""
    operands: tuple[Any, ...]
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    def bound(self, function: Callable[..., Any], *first: Any) -> Any:
        """What a function makes of the call's options."""
        try:
            inspect.signature(function).bind(*first, *self.arguments, **dict(self.keywords))
        except TypeError as error:
            raise ValueError(f"{self.function} {error}") from None
        return function(*first, *self.arguments, **dict(self.keywords))


def _lag(k: int = 1) -> int:
    return whole_number(k, "a lag", 1, MAX_LAG)


def _reference(reference: Any = None) -> Any:
    return reference


class Factor:
    """A parsed factor. Use `parsed`, which remembers them."""

    def __init__(self, text: str) -> None:
        self.text, self._quoted = text, re.findall("`([^`]*)`", text)
        numbers = iter(range(len(self._quoted)))
        source = re.sub("`[^`]*`", lambda _: f" _quoted_{next(numbers)} ", text).replace("^", "**")
        try:
            whole_number(len(text), "its length", 1, MAX_LENGTH)
            self.tree = self._checked(ast.parse(source.strip(), mode="eval").body)
            self.reads = list(_columns_in(self.tree, 0))
            """Each column that it reads, with the lag."""
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f"{text!r} cannot be read as a term of a formula") from None
        except ValueError as error:
            raise ValueError(f"in the term {text!r:.80}: {error}") from None
        if not self.reads:
            raise ValueError(f"the term {text!r} names no column; for a product write I(2 * x)")
        self.function = self.tree.function if isinstance(self.tree, Call) else None
        self.name = self.tree.name if isinstance(self.tree, Column) else text
        self.reference = self.tree.bound(_reference) if self.function == "C" else None

    def _checked(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                quoted = re.fullmatch(r"_quoted_(\d+)", name)
                is_quoted = quoted and int(quoted[1]) < len(self._quoted)
                return Column(self._quoted[int(quoted[1])] if quoted and is_quoted else name)
            case ast.Attribute(ast.Name() | ast.Attribute()):  # Names in R often have dots.
                return Column(ast.unparse(node))
            case ast.Constant(str() as text):
                return text
            case ast.Constant(int() | float() as number):
                return float(numbers(number, "a constant", 0))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return Call(_OPERATORS[type(op)], (self._checked(left), self._checked(right)))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return Call(_OPERATORS[type(sign)], (self._checked(operand),))
            case ast.Call(ast.Name(name), [first, *others], keywords):
                if name not in FUNCTIONS:
                    raise UnknownNameError("function", name, FUNCTIONS)
                if name in _ELEMENTWISE and (others or keywords):
                    raise ValueError(f"{name} takes one argument")
                named = tuple((str(each.arg), _literal(each.value)) for each in keywords)
                return Call(name, (self._checked(first),), tuple(map(_literal, others)), named)
        raise ValueError(
            "a formula may hold only columns, numbers, arithmetic, comparisons and the functions "
            + ", ".join(FUNCTIONS)
        )

    @property
    def source(self) -> str | None:
        """The column whose values it gives unchanged, but for any lag."""
        node = self.tree
        while isinstance(node, Call) and node.function in ("lag", "C"):
            node = node.operands[0]
        return node.name if isinstance(node, Column) else None

    def suffix(self, at: int) -> str:
        """What tells one of its several columns from the others."""
        return BASES[str(self.function)].suffix(at)

    def evaluate(self, rows: "Rows", constants: list[Floats], learns: bool = False) -> Array:
        """(rows,) numbers or labels, or (columns, rows) of a basis. NaN or None is missing.

        `constants` are those of its functions, in turn. If it `learns`, they are added to the list.
        """
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_Evaluation(self, rows, constants, learns).of(self.tree))
        except ObservationError:
            raise
        except ValueError as error:
            raise ValueError(f"in the term {self.name!r}: {error}") from None


parsed = lru_cache(maxsize=4096)(Factor)


class Rows(NamedTuple):
    """What a factor is evaluated on."""

    column: Callable[[str], Array]
    offsets: Ints | None
    """Those of the sequences. With None each row has always held, so that it is its own lag."""
    n_sampled: int | None = None
    """As in `Sequences`."""


class _Evaluation:
    def __init__(self, factor: Factor, rows: Rows, constants: list[Floats], learns: bool) -> None:
        self.factor, self.rows, self.constants, self.learns = factor, rows, constants, learns
        self._n_used = 0

    def of(self, node: Any) -> Any:
        if not isinstance(node, Call):
            return self.rows.column(node.name) if isinstance(node, Column) else node
        operands, function = [self.of(operand) for operand in node.operands], node.function
        if any(np.ndim(operand) > 1 for operand in operands):
            raise ValueError("a function that gives several columns must be the outermost")
        if function == "C":
            return operands[0]
        if function == "lag":
            return lagged(np.asarray(operands[0]), node.bound(_lag), self.rows.offsets)
        if function in (np.equal, np.not_equal):
            left, right = (np.asarray(operand, object) for operand in operands)
            return np.where(is_missing(left) | is_missing(right), np.nan, function(left, right))
        operands = list(map(self._numbers, operands))
        if function in BASES:
            return self._basis(node, operands[0])
        result, is_given = _ELEMENTWISE.get(function, function)(*operands), True
        for operand in operands:
            is_given = is_given & (operand == operand)
        if (wrong := is_given & ~np.isfinite(result)).any():
            step = int(wrong.argmax())
            at = ", ".join(f"{np.ravel(x)[step % np.size(x)]:g}" for x in operands)
            raise ObservationError(step, f"{self.factor.name} has no finite value for {at}")
        return np.where(is_given, result, np.nan)

    def _numbers(self, operand: Any) -> Floats:
        if isinstance(operand, str):
            raise ValueError(f"{operand!r} is text; a column's name takes `back quotes`")
        return numeric_covariate(self.factor.source or self.factor.reads[0][0], np.asarray(operand))

    def _basis(self, node: Call, x: Floats) -> Floats:
        basis, at = BASES[node.function], self._n_used
        if at == len(self.constants):
            if basis.needs_data and not self.learns:
                raise ValueError(f"{node.function} needs data: pass Formula(text).fitted(data)")
            if self.learns and not (x == x).any():
                raise ValueError("every value is missing")
            fair = x[: self.rows.n_sampled]
            if self.rows.n_sampled:
                fair = np.append(fair, (np.nanmin(x), np.nanmax(x)))
            self.constants.append(np.array(node.bound(basis.learn, fair[fair == fair]), np.float64))
        self._n_used += 1
        whole_number(len(self.constants[at]), "its constants", 1, 2 * MAX_COLUMNS + 1)
        columns = basis.columns(np.atleast_1d(x), self.constants[at])
        return columns[0] if len(columns) == 1 else columns


def lagged(values: Array, k: int, offsets: Ints | None) -> Array:
    """The rows from `k` steps before; missing where the sequence had not begun."""
    if offsets is None:
        return values
    steps = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
    blank: Any = np.nan if values.dtype.kind in "fiub" else None
    return np.where(steps < k, blank, np.roll(values, k, axis=0).T).T


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise ValueError(f"the option {ast.unparse(node)!r} must be a constant") from None


def _columns_in(node: Any, lag: int) -> Iterator[tuple[str, int]]:
    if isinstance(node, Column):
        yield node.name, lag
    elif isinstance(node, Call):
        lag += node.bound(_lag) if node.function == "lag" else 0
        for operand in node.operands:
            yield from _columns_in(operand, lag)
