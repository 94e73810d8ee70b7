"""The progress line, on a pseudo-terminal. Each script waits until the test has seen its line."""

import os
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

import markovia as mk

pty = pytest.importorskip("pty")

PRELUDE = """
import os, sys, threading, time
import markovia as mk
from markovia.core import progress
progress.DELAY = 0.01
wait = sys.stdin.readline
"""
QUIET = """
with progress.Call("Working"):
    assert threading.active_count() == 1
"""


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self.descriptor, self.received = process, descriptor, b""

    @property
    def text(self):
        return re.sub(r"\x1b\[[\d;]*m", "", self.received.decode(errors="replace"))

    def read(self):
        assert select.select([self.descriptor], [], [], 120)[0], self.text
        with suppress(OSError):  # Linux's way to say that the script has ended.
            self.received += (more := os.read(self.descriptor, 4096))
            return more

    def expect(self, pattern):
        while not re.search(pattern, self.text):
            assert self.read(), self.text

    def go_on(self):
        self.process.stdin.write(b"\n")

    def screen(self):
        """What is left to see when the script has ended."""
        while self.read():
            pass
        assert self.process.wait() == 0, self.text
        lines = []
        for written in self.text.split("\n"):
            lines.append("")
            for part in written.split("\r"):
                lines[-1] = part + lines[-1][len(part) :]
        return "\n".join(map(str.rstrip, lines))


@contextmanager
def running(script, **variables):
    ours, theirs = pty.openpty()
    settings = {"TERM": "xterm", "COLUMNS": "60", "PYTHONUTF8": "1", "MARKOVIA_PROGRESS": ""}
    command, pipe = [sys.executable, "-c", PRELUDE + script], subprocess.PIPE
    environment = os.environ | settings | variables
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)


def test_a_spinner_becomes_a_bar_and_then_goes():
    with running("""
with progress.Call("Working"):
    wait()
    progress.report("Sample 2", 1, 4)
    wait()
print("ok")
""") as terminal:
        terminal.expect(r"\r\S 0:\d\d:\d\d Working")
        terminal.go_on()
        terminal.expect(r"\r━{5}.{15} 25% 0:\d\d:\d\d Sample 2")
        terminal.go_on()
        assert terminal.screen() == "ok\n"


def test_the_outermost_count_is_drawn_whatever_is_reported_inside():
    with running("""
@progress.shown("Inner")
def inner():
    progress.report("Start 9", 9, 10)
    wait()

with progress.Call("Outer"):
    progress.report("Sample 3", 2, 4)
    progress.report("Iteration 1")
    (thread := threading.Thread(target=inner)).start()
    thread.join()
""") as terminal:
        terminal.expect(r"(?s)(50% \S+ Sample 3.*){3}")
        terminal.go_on()
        assert terminal.screen() == ""
        assert not re.search("Inner|Start|Iteration", terminal.text)


def test_text_is_no_markup_or_control_code_and_never_wraps():
    with running(r"""
with progress.Call("[/b] :smile: \x1b[2J\n" + "长" * 99):
    wait()
""") as terminal:
        terminal.expect(re.escape(r"[/b] :smile: \x1b[2J 长") + ".*…")
        terminal.go_on()
        assert terminal.screen() == ""
        assert max(len(part) + part.count("长") for part in terminal.text.split("\r")) < 60


def test_ctrl_c_takes_the_line_away_and_the_next_call_has_one():
    with running("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    progress.shown("First")(wait)()
except KeyboardInterrupt:
    print("ok")
progress.shown("Second")(wait)()
""") as terminal:
        terminal.expect("First")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect("Second")
        terminal.go_on()
        assert terminal.screen() == "ok\n"


def test_a_forked_child_leaves_the_line_to_its_parent():
    with running("""
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
with progress.Call("Parent"):
    wait()
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
if not child:
    with progress.Call("Child"):
        os._exit(threading.active_count() - 1)
""") as terminal:
        terminal.expect("Parent")
        terminal.go_on()
        assert terminal.screen() == ""


def test_a_fit_is_shown():
    with running("""
def family(data, n_states):
    wait()
    sys.exit()

mk.fit([0.1, 0.5, 0.2, 0.9], 2, family)
""") as terminal:
        terminal.expect(r"\d Fitting")
        terminal.go_on()
        assert terminal.screen() == ""


def test_a_command_draws_the_same_line():
    with running("""
from markovia.cli import main
sys.exit(main(["score", "example:seaweed", "-"]))
""") as terminal:
        terminal.expect(r"\d Reading -")
        terminal.process.stdin.write(b"dry\ndamp\n")
        terminal.process.stdin.close()
        assert "Reading" not in terminal.screen()


@pytest.mark.parametrize(
    ("script", "variables"),
    [
        ("mk.set_progress(False)", {}),
        ("", {"MARKOVIA_PROGRESS": "0"}),
        ("sys.stderr = open(os.devnull, 'w')", {}),
        ("sys.stderr = None", {}),
    ],
)
def test_no_thread_starts_where_nothing_is_to_be_drawn(script, variables):
    with running(script + QUIET, **variables) as terminal:
        assert terminal.screen() == ""


def test_short_calls_share_a_thread_and_do_not_import_rich():
    with running("""
progress.DELAY = 1000
for _ in range(100):
    progress.shown("Short")(progress.report)("Half", 1, 2)
assert threading.active_count() == 2 and "rich" not in sys.modules
""") as terminal:
        assert terminal.screen() == terminal.text == ""


def test_the_setting_is_checked():
    with pytest.raises(ValueError, match="True, False or None"):
        mk.set_progress("off")
