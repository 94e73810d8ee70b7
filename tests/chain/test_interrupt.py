"""The eigenvalues of a large chain come from a process that Ctrl-C ends."""

import signal
import threading

import numpy as np
import pytest

import markovia as mk
from markovia.chain.analysis import mixing

LAZY_CYCLE = mk.MarkovChain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])


@pytest.fixture(autouse=True)
def every_chain_is_large(monkeypatch):
    monkeypatch.setattr(mixing, "MAX_IN_PROCESS", 0)


def test_the_gap_is_the_same():
    # The eigenvalues are (1 + ω) / 2 for the cube roots of unity, and 1 - p - q for two states.
    assert LAZY_CYCLE.spectral_gap() == pytest.approx(0.5)
    assert mk.MarkovChain([[0.9, 0.1], [0.2, 0.8]]).spectral_gap() == pytest.approx(0.3)


def test_a_failure_is_one_line():
    with pytest.raises(ValueError, match=r"eigenvalues of 2 states failed: .*infs or NaNs$"):
        mixing._interruptible(np.linalg.eigvals, np.full((2, 2), np.nan))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_a_job_that_would_go_on(monkeypatch):
    monkeypatch.setattr(mixing, "_CALL_PICKLED", "import time; time.sleep(600)")
    threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        LAZY_CYCLE.spectral_gap()
