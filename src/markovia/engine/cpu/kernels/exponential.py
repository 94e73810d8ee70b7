"""exp(Q t) for a different Q t in each lane, and the derivatives of its entries.

With λ the highest exit rate, A = (Q + λ I) t has no negative entry, and exp(Q t) is exp(-λ t)
exp(A). A is halved until its series is short, and the sum is then squared as often. No term is
negative and no eigenvector is needed, so every entry keeps its relative accuracy, whether Q is
stiff or defective (Xue and Ye, 2013).

Each step is one product of two matrices on a tape. The derivatives come from taking the same steps
in reverse, by the chain rule.
"""

from typing import Any

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import fill, get, load, load_floats, put, store

MAX_NORM = 1 / 8
N_TERMS = 8
"""At that norm, the series needs so many terms and one for each state: an entry begins with as
many zero terms as its shortest path has jumps."""
SPARSE, FULL = 0, 1
"""A product whose left factor has only the entries of Q, or all those of exp(Q t)."""


@lean_kernel
def exponentiate(
    dtype: Any,
    pattern: tuple[Ints, Ints, Ints, Ints, Ints],
    n_pieces: int,
    factors: Floats,
    counts: Floats,
    results: Floats,
    tape: Floats,
    steps: Ints,
) -> None:
    """The product of exp(Q t) over some pieces of time, and of any last factor, in each column.

    Args:
        pattern: as in `engine.exponential.JumpGraph`.
        factors: (factors * (states + jumps), columns) the diagonal and the jumps of each Q t, and
            then of the last factor. The diagonal of Q t is filled in here.
        counts: (entries, columns) or empty. With them, `factors` is overwritten by the expected
            fraction of each piece that is spent in each state, and the expected jumps.
        results: (parts, entries, columns) the product.
        tape: (parts, 2 * slots * entries, lanes) room for each matrix, and then its derivative.
        steps: (slots, 3) the kind of product, and the two factors, that made each.
    """
    bounds, terms, sources, places, row_bounds = pattern
    n_states, size, width = len(row_bounds) - 1, bounds.shape[1] - 1, len(places)
    n_factors, later = len(factors) // width, tape.shape[1] // 2
    zeros, ones = fill(dtype, 0.0), fill(dtype, 1.0)
    mode = ops.flush_denormals(dtype)
    for column in range(0, factors.shape[1], ops.lane_count(dtype)):
        n_slots, whole = n_factors, -1
        for factor in range(n_factors):
            first, scale, n_halvings, norm = factor * width, 1.0, 0, zeros
            if factor < n_pieces:
                norm = _uniformise(dtype, factors, first, column, sources, n_states)
                while ops.any_below(fill(dtype, MAX_NORM / scale) - norm, 0.0):
                    scale, n_halvings = scale / 2, n_halvings + 1
            put(steps, factor, 0, n_halvings)
            _clear(dtype, tape, factor * size, size)
            for at in range(width):
                value = load_floats(dtype, factors, first + at, column) * fill(dtype, scale)
                store(_number(dtype, value), tape, factor * size + places[at], 0)
            result = factor
            if factor < n_pieces:
                # Horner's rule for the series, each of whose terms has the factor exp(-λ t).
                n_terms = 1
                if ops.any_below(zeros - norm, 0.0):
                    n_terms = N_TERMS + n_states
                weight = ops.from_log(zeros, zeros - norm * fill(dtype, scale))
                for term in range(2, n_terms + 1):
                    weight = weight * fill(dtype, 1 / term)
                for term in range(n_terms, -1 - n_halvings, -1):
                    if term == n_terms:
                        _clear(dtype, tape, n_slots * size, size)
                        put(steps, n_slots, 0, -1)
                    else:
                        kind, left = (SPARSE, factor) if term >= 0 else (FULL, result)
                        _multiply(dtype, bounds, terms, tape, steps, kind, left, result, n_slots)
                    for state in range(n_states if term >= 0 else 0):
                        row = n_slots * size + places[state]
                        store(load(dtype, tape, row, 0) + _number(dtype, weight), tape, row, 0)
                    if term <= 0:  # An error in the sum of a row would double in every square.
                        _normalise_rows(dtype, tape, n_slots * size, row_bounds)
                    weight, result, n_slots = weight * fill(dtype, term * 1.0), n_slots, n_slots + 1
            if whole >= 0:
                _multiply(dtype, bounds, terms, tape, steps, FULL, whole, result, n_slots)
                result, n_slots = n_slots, n_slots + 1
            whole = result

        for entry in range(size):
            store(load(dtype, tape, whole * size + entry, 0), results, entry, column)
        if not len(counts):
            continue
        _clear(dtype, tape, later, whole * size)
        for entry in range(size):
            product = load(dtype, tape, whole * size + entry, 0)
            count = _number(dtype, load_floats(dtype, counts, entry, column))
            ratio, margin = count * ops.reciprocal(product), ops.underflow_margin(product, ones)
            ratio = ops.if_above(ratio, margin, zeros, ops.zero(dtype))
            store(ratio, tape, later + whole * size + entry, 0)
        for slot in range(whole, n_factors - 1, -1):
            if get(steps, slot, 0) >= 0:
                _differentiate(dtype, bounds, terms, tape, steps, slot)
        for factor in range(n_factors):
            scale_factor = _number(dtype, fill(dtype, 0.5 ** get(steps, factor, 0)))
            for at in range(width):
                row = factor * size + places[at]
                weighting = scale_factor if at < n_states else load(dtype, tape, row, 0)
                expected = ops.to_floats(weighting * load(dtype, tape, later + row, 0))
                store(expected, factors, factor * width + at, column)
    ops.restore_denormals(dtype, mode)


@inlined
def _uniformise(
    dtype: Any, factors: Floats, first: int, column: int, sources: Ints, n_states: int
) -> Any:
    """Fill in the diagonal of A, and return λ t."""
    norm = fill(dtype, 0.0)
    for state in range(n_states):
        store(norm, factors, first + state, column)
    for jump in range(n_states, len(sources)):
        exits = load_floats(dtype, factors, first + sources[jump], column)
        exits = exits + load_floats(dtype, factors, first + jump, column)
        store(exits, factors, first + sources[jump], column)
        norm = ops.larger(norm, exits)
    for state in range(n_states):
        exits = load_floats(dtype, factors, first + state, column)
        store(norm - exits, factors, first + state, column)
    return norm


@inlined
def _number(dtype: Any, value: Any) -> Any:
    """Floats that are at least 0, in the semiring."""
    zeros = fill(dtype, 0.0)
    number = ops.normalised(ops.times_floats(ops.from_log(dtype, zeros), value))
    return ops.if_above(number, value, zeros, ops.zero(dtype))


@inlined
def _clear(dtype: Any, tape: Floats, first: int, count: int) -> None:
    for row in range(first, first + count):
        store(ops.zero(dtype), tape, row, 0)


@inlined
def _normalise_rows(dtype: Any, tape: Floats, first: int, row_bounds: Ints) -> None:
    for state in range(len(row_bounds) - 1):
        total = ops.zero(dtype)
        for row in range(first + row_bounds[state], first + row_bounds[state + 1]):
            total = total + load(dtype, tape, row, 0)
        factor = ops.reciprocal(total)
        for row in range(first + row_bounds[state], first + row_bounds[state + 1]):
            store(load(dtype, tape, row, 0) * factor, tape, row, 0)


@inlined
def _multiply(
    dtype: Any, bounds: Ints, terms: Ints, tape: Floats, steps: Ints,
    kind: int, left: int, right: int, slot: int,
) -> None:  # fmt: skip
    """Put the product of two slots in a third, and record the step."""
    size = bounds.shape[1] - 1
    put(steps, slot, 0, kind)
    put(steps, slot, 1, left)
    put(steps, slot, 2, right)
    for entry in range(size):
        total = ops.zero(dtype)
        for term in range(get(bounds, kind, entry), get(bounds, kind, entry + 1)):
            first = load(dtype, tape, left * size + get(terms, term, 0), 0)
            total = total + first * load(dtype, tape, right * size + get(terms, term, 1), 0)
        store(ops.normalised(total), tape, slot * size + entry, 0)


@inlined
def _differentiate(
    dtype: Any, bounds: Ints, terms: Ints, tape: Floats, steps: Ints, slot: int
) -> None:
    """Pass the derivative in a product back to its two factors."""
    size, later, kind = bounds.shape[1] - 1, tape.shape[1] // 2, get(steps, slot, 0)
    left, right = get(steps, slot, 1) * size, get(steps, slot, 2) * size
    for entry in range(size):
        derivative = ops.normalised(load(dtype, tape, later + slot * size + entry, 0))
        for term in range(get(bounds, kind, entry), get(bounds, kind, entry + 1)):
            first, second = left + get(terms, term, 0), right + get(terms, term, 1)
            by_first = derivative * load(dtype, tape, second, 0)
            by_second = derivative * load(dtype, tape, first, 0)
            store(load(dtype, tape, later + first, 0) + by_first, tape, later + first, 0)
            store(load(dtype, tape, later + second, 0) + by_second, tape, later + second, 0)
