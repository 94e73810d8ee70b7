"""A fit that is stopped goes on to the same result."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import markovia as mk
from markovia.core import progress
from markovia.inference.sources import MemorySource
from markovia.inference.stack import StackedData
from tests.out_of_core.models import MODELS, drawn


@pytest.fixture
def passes(monkeypatch):
    """The passes over the data that were really done. Setting `limit` makes that one a Ctrl-C."""
    done = {"count": 0, "limit": None}

    def counted(e_step, *arguments):
        done["count"] += 1
        if done["count"] == done["limit"]:
            raise KeyboardInterrupt
        return e_step(*arguments)

    for kind, name in ((MemorySource, "e_step"), (MemorySource, "score"), (StackedData, "e_step")):
        own = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *arguments, own=own: counted(own, *arguments))
    return done


@pytest.mark.parametrize("kind", ["mixed columns", "lags", "logit", "seasons", "durations"])
def test_every_kind_of_statistics_is_kept(kind, passes, tmp_path):
    data, options = drawn(MODELS[kind], [400]), {"initial": MODELS[kind], "max_iterations": 6}
    expected = mk.fit(data, **options)
    passes.update(count=0, limit=5)
    with pytest.raises(mk.Interrupted) as stop:
        mk.fit(data, **options, checkpoint=tmp_path / "fit")
    assert stop.value.model.log_likelihood(data) == pytest.approx(expected.history[3])
    passes.update(count=0, limit=None)
    assert mk.fit(data, **options, checkpoint=tmp_path / "fit").model == expected.model
    assert passes["count"] == 4


def test_a_search_resumes_from_any_point(passes, tmp_path, monkeypatch):
    monkeypatch.setattr("markovia.learning.initialisation.search.SAMPLE", 500)
    data = drawn(MODELS["gaussian"], [2000])
    expected = mk.fit(data, 3, n_starts=4)
    total = passes["count"]
    for limit in (1, 7, total // 2, total - 2):
        passes.update(count=0, limit=limit)
        with pytest.raises(KeyboardInterrupt):
            mk.fit(data, 3, n_starts=4, checkpoint=tmp_path / f"{limit}")
        passes.update(count=0, limit=None)
        actual = mk.fit(data, 3, n_starts=4, checkpoint=tmp_path / f"{limit}")
        assert (actual.model, actual.history.tolist()) == (
            expected.model,
            expected.history.tolist(),
        )
        assert passes["count"] <= total - limit + 3


def test_other_data_and_other_files_are_safe(tmp_path):
    model = MODELS["counts"]
    data, path = drawn(model, [300]), tmp_path / "fit"
    mk.fit(data, initial=model, checkpoint=path)
    data = data.replace(values=np.where(np.arange(300) == 100, 17, data.values))
    assert mk.fit(data, initial=model, checkpoint=path).model == mk.fit(data, initial=model).model
    for content in ("a,b\n1,2\n", ""):
        path.write_text(content)
        with pytest.raises(ValueError, match="not a checkpoint"):
            mk.fit(data, initial=model, checkpoint=path)
        assert path.read_text() == content


def test_ctrl_c_in_a_search_keeps_a_good_start():
    def press(message):
        if message.startswith("Tried"):
            signal.raise_signal(signal.SIGINT)

    data = drawn(MODELS["gaussian"], [500])
    with progress.listening(press), pytest.raises(mk.Interrupted) as stop:
        mk.fit(data, 3)
    assert stop.value.model.log_likelihood(data) > MODELS["gaussian"].log_likelihood(data) - 20


SCRIPT = """
import sys, markovia as mk, markovia.learning.em.checkpointing as file
from tests.out_of_core.models import MODELS, drawn
file.MIN_INTERVAL, file.MAX_OVERHEAD = 0, 1e9
mk.fit(drawn(MODELS["gaussian"], [3000]), 4, n_starts=6, checkpoint=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a draft has a name while written")
def test_a_kill_in_the_middle_of_writing(tmp_path, request):
    path = tmp_path / "fit"
    command = [sys.executable, "-c", SCRIPT, path]
    with subprocess.Popen(command, cwd=request.config.rootpath) as child:
        while child.poll() is None and not (path.exists() and path.stat().st_size > 20_000):
            time.sleep(0.001)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    for file in tmp_path.iterdir():
        with np.load(file) as arrays:
            assert len(arrays["numbers"])
    data = drawn(MODELS["gaussian"], [3000])
    assert mk.fit(data, 4, n_starts=6, checkpoint=path).model == mk.fit(data, 4, n_starts=6).model
    assert list(tmp_path.iterdir()) == [path]
