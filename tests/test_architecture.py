"""What docs/architecture.md says of imports. `lint-imports` holds the layers."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import markovia

SOURCE = Path(markovia.__file__).parent
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imported_by(path):
    """Wherever the import stands: in a function, or under TYPE_CHECKING, too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)


IMPORTS = {name: set(imported_by(path)) & MODULES.keys() for name, path in MODULES.items()}


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == MODULES.keys()


def test_only_the_top_layers_use_the_lazy_loader():
    users = {name.split(".")[1] for name, imports in IMPORTS.items() if "markovia" in imports}
    assert users <= {"cli", "report"}


def test_the_architecture_page_names_real_files():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
    named = re.findall(r"`((?!tests/)\w+/[\w/]*(?:\.py)?)`", page)
    assert named and [name for name in named if not (SOURCE / name).exists()] == []


def test_an_import_and_a_read_leave_the_process_as_it_was(tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n2\n")
    script = """
import csv, gc, locale, os, sys, tracemalloc
import numpy as np, numba, scipy.special

def state():
    return csv.field_size_limit(), gc.isenabled(), locale.setlocale(locale.LC_ALL), np.geterr()

before = state()
tracemalloc.start()
import markovia as mk
mk.HMM
now, peak = tracemalloc.get_traced_memory()
tracemalloc.stop()
assert peak - now < 10 << 20, "a large block was allocated and freed, which steers malloc"
mk.read("rows.csv")
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
