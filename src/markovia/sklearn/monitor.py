"""The record of a fit, and the rule that ends it."""

import math
import sys
from collections import deque


class ConvergenceMonitor:
    """Holds the objective before each iteration. Override `converged` to stop by another rule.

    >>> monitor = ConvergenceMonitor(tol=0.1, n_iter=10, verbose=False)
    >>> monitor.report(-5.0), monitor.report(-4.95), monitor.converged
    (None, None, True)
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self._reset()

    def _reset(self) -> None:
        self.history: deque[float] = deque()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        """Record one iteration."""
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10} {log_prob:16.8f} {self._gain:+16.8f}", file=sys.stderr)

    @property
    def _gain(self) -> float:
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else math.nan

    @property
    def converged(self) -> bool:
        """Whether the last gain was below `tol`. Running out of iterations does not count."""
        return self._gain < self.tol

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged})"
