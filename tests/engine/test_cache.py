"""The disk cache of kernels, on a tiny package: the answer is right whatever befalls the cache."""

import importlib
import os
import subprocess
import sys

import numba
import pytest
from numba.core import caching as numba_caching
from numba.core.codegen import JITCPUCodegen

from markovia.core.jit import cache

KERNEL = """from markovia.core.jit import lean_kernel
from tiny.inner.callee import (
    doubled,
)

@lean_kernel
def answer(x):
    return doubled(x) + {}
"""
CALLEE = """from numba.extending import register_jitable
from ..constants import FACTOR

@register_jitable
def doubled(x):
    return FACTOR * x
"""


class Package:
    """`answer(x)` is 2 x + 1. Its callee and its constant lie in other files and folders."""

    def __init__(self, root):
        self.root, self.folder = root, root / "tiny"
        (self.folder / "inner").mkdir(parents=True)
        for name in ("__init__", "inner/__init__", "unrelated"):
            self.write(name, "")
        self.write("main", KERNEL.format(1))
        self.write("inner/callee", CALLEE)
        self.write("constants", "FACTOR = 2")

    def write(self, name, text):
        (self.folder / f"{name}.py").write_text(text)

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
            del sys.modules[name]

    def imported(self):
        self.forget()
        return importlib.import_module("tiny.main").answer

    def run(self, x=10):
        """The answer after a fresh import, and whether its code came from the cache."""
        answer = self.imported()
        return answer(x), bool(answer.stats.cache_hits)

    def start(self, before="", x=10):
        script = f"{before}\nfrom tiny.main import answer\nprint(answer({x}))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True)

    def files(self):
        return sorted(self.root.rglob(f"*{cache.SUFFIX}"))


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    numba.config.reload_config()
    yield (package := Package(tmp_path))
    package.forget()
    monkeypatch.undo()
    numba.config.reload_config()


def test_each_signature_has_one_file_beside_the_package(tiny):
    assert [tiny.run(), tiny.run(0.25)] == [(21, False), (1.5, False)]
    assert [tiny.run(), tiny.run(0.25)] == [(21, True), (1.5, True)]
    assert sorted((tiny.folder / "__pycache__").iterdir()) == tiny.files()
    assert len(tiny.files()) == 2


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("main", KERNEL.format(5), (25, False)),
        ("inner/callee", CALLEE.replace("*", "+"), (13, False)),
        ("constants", "FACTOR = 3", (31, False)),
        ("unrelated", "FACTOR = 3", (21, True)),
    ],
)
def test_an_edit_replaces_the_code_that_depends_on_it(tiny, name, text, expected):
    tiny.run()
    tiny.write(name, text)
    assert tiny.run() == expected
    assert len(tiny.files()) == 1


def test_code_imported_before_an_edit_is_not_filed_under_the_new_source(tiny):
    old = tiny.imported()
    tiny.write("constants", "FACTOR = 3")
    assert old(10) == 21
    assert tiny.run() == (31, False)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0.0"),
        (sys, "version", "3.0"),
        (numba.config, "BOUNDSCHECK", 1),
        (JITCPUCodegen, "magic_tuple", lambda _: ("another", "processor")),
    ],
)
def test_another_environment_has_its_own_file(tiny, monkeypatch, owner, name, value):
    tiny.run()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        assert tiny.run() == (21, False)
    assert tiny.run() == (21, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:500] + bytes([own[500] ^ 1]) + own[501:],
        lambda own, other: other,
    ],
    ids=["empty", "truncated", "one bit", "another key's"],
)
def test_a_damaged_file_is_replaced(tiny, damage):
    tiny.run()
    (own,) = tiny.files()
    tiny.run(0.25)
    (other,) = set(tiny.files()) - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert [tiny.run(), tiny.run()] == [(21, False), (21, True)]


def test_a_file_that_can_be_neither_read_nor_replaced_is_a_miss(tiny):
    tiny.run()
    (own,) = tiny.files()
    own.unlink()
    own.mkdir()
    assert tiny.run() == (21, False)
    assert tiny.files() == [own]


def test_a_write_that_fails_leaves_nothing_behind(tiny):
    pytest.importorskip("resource")
    tiny.run()
    tiny.write("main", KERNEL.format(5))
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert tiny.start(limit).communicate()[0] == "25\n"
    assert not tiny.files()
    assert tiny.run() == (25, False)


def test_two_first_runs_at_once(tiny):
    runs = [tiny.start(x=10), tiny.start(x=0.25)]
    assert [run.communicate()[0] for run in runs] == ["21\n", "1.5\n"]
    assert [tiny.run(), tiny.run(0.25)] == [(21, True), (1.5, True)]


def test_the_oldest_files_go_beyond_the_limit(tiny, monkeypatch):
    monkeypatch.setattr(cache, "MAX_FILES", 3)
    (folder := tiny.folder / "__pycache__").mkdir()
    for age in range(5):
        (path := folder / f"removed{age}{cache.SUFFIX}").touch()
        os.utime(path, (10**9 - age,) * 2)
    tiny.run()
    assert [path.name[:8] for path in tiny.files()] == ["removed0", "removed1", "tiny.mai"]


def test_numba_cache_dir_names_another_place(tiny, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tiny.root / "elsewhere"))
    numba.config.reload_config()
    assert [tiny.run(), tiny.run()] == [(21, False), (21, True)]
    assert tiny.root / "elsewhere" in tiny.files()[0].parents


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is read only on Linux")
def test_an_unwritable_package_uses_the_users_folder_or_none(tiny, monkeypatch):
    (tiny.folder / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tiny.root / "user"))
    assert [tiny.run(), tiny.run()] == [(21, False), (21, True)]
    assert tiny.root / "user" in tiny.files()[0].parents
    monkeypatch.setenv("XDG_CACHE_HOME", str(tiny.folder / "__pycache__"))
    assert tiny.run() == (21, False)


@pytest.mark.parametrize("hook", ["locator", "rebuild", "reduce", "check_cachable", "__init__"])
def test_a_changed_hook_costs_only_the_cache(tiny, monkeypatch, hook):
    monkeypatch.setattr(numba_caching.CompileResultCacheImpl, hook, lambda: None)
    assert [tiny.run(), tiny.run()] == [(21, False)] * 2


def test_a_dispatcher_may_ask_in_new_ways(tiny, monkeypatch):
    monkeypatch.setattr(numba_caching.NullCache, "new_request", lambda _: 7, raising=False)
    cache = tiny.imported()._cache
    assert cache.load_overload(1, 2, 3, flags=4) is None
    assert cache.save_overload(1, flags=4) is None
    assert cache.new_request() == 7


def test_the_library_imports_and_runs_where_the_hooks_have_moved(tiny):
    moved = """import sys, numba.core.ccallback
sys.modules["numba.core.caching"] = None
import markovia as mk
mk.HMM, mk.MarkovChain"""
    assert tiny.start(moved).communicate()[0] == "21\n"
    assert not tiny.files()
