"""Exact inference on a `Trellis`: forward-backward, Viterbi and posterior sampling.

Read `reference.py` first: it has the algorithms as a textbook writes them. `cpu/` has them
compiled, with the E step in `forward_backward.py` and the proof against underflow in
`kernels/recursion.py`. Under `NUMBA_DISABLE_JIT=1`, `uncompiled.py` runs the reference instead.
"""

from markovia.engine.cpu.forward import add_log_emissions as add_log_emissions
from markovia.engine.cpu.forward import boundary_message as boundary_message
from markovia.engine.cpu.forward import log_likelihoods as log_likelihoods
from markovia.engine.cpu.forward import log_messages as log_messages
from markovia.engine.cpu.forward import log_messages_with_emissions as log_messages_with_emissions
from markovia.engine.cpu.forward import require_possible as require_possible
from markovia.engine.cpu.forward_backward import expected_counts as expected_counts
from markovia.engine.cpu.forward_backward import posterior as posterior
from markovia.engine.cpu.stack import stacked_counts as stacked_counts
from markovia.engine.cpu.viterbi import viterbi as viterbi
from markovia.engine.graph import TransitionGraph as TransitionGraph
from markovia.engine.graph import TransitionWeights as TransitionWeights
from markovia.engine.k_best import k_best_paths as k_best_paths
from markovia.engine.sampling import sample_paths as sample_paths
from markovia.engine.trellis import EmissionTable as EmissionTable
from markovia.engine.trellis import ExpectedCounts as ExpectedCounts
from markovia.engine.trellis import LongGaps as LongGaps
from markovia.engine.trellis import StackedCounts as StackedCounts
from markovia.engine.trellis import StackedTrellis as StackedTrellis
from markovia.engine.trellis import Trellis as Trellis
from markovia.engine.trellis import accuracy_trellis as accuracy_trellis
