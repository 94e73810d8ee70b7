"""What the engine works on: weighted paths through slots, with no notion of a model.

A *slot* is what a path occupies at one step. In a plain HMM the slots are the states; a model
with memory (a higher order, durations) has several slots for each state. A *row* is a position
in the sequences laid end to end. A path's weight is the product of its start, its moves and its
evidence, none of which may exceed 1 except the evidence. They need not sum to anything.
"""

from collections.abc import Callable
from dataclasses import dataclass

from markovia.core.types import Floats, Ints

ByRow = Callable[[Ints], Floats]
"""Log weights (len(rows), n) for any rows in any order. It is called from several threads, and
gives up its result to be overwritten. Column-major results save a copy."""


@dataclass(frozen=True)
class Moves:
    """The edges between slots, with log weights: (edges,), or those of the move into each row."""

    n_slots: int
    sources: Ints
    targets: Ints
    log_weights: Floats | ByRow


@dataclass(frozen=True)
class Trellis:
    offsets: Ints
    log_start: Floats
    moves: Moves
    evidence: ByRow
