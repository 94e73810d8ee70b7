import json
import shlex
from pathlib import Path

import pytest

from markovia.cli import main

FILES = {
    "seen.csv": "day,weed\n3,soggy\n1,dry\n2,damp\n",
    "balls.txt": "red white red\n",
    "counts.csv": "day,n\n"
    + "".join(f"{day},{n}\n" for day, n in enumerate([1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4)),
    "traffic.json": """{"format": 1, "type": "HMM", "states": ["calm", "busy"], "columns": ["n"],
        "start": [1, 0], "transitions": [[0.5, 0.5], [0.25, 0.75]],
        "emissions": {"type": "Poisson", "rates": [2, 10]}}""",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """What a command prints, parsed if it is JSON, or its one-line error message."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(line, fails=False):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert bool(status) == fails, printed.err
        if fails:
            assert not printed.out
            (error,) = (x for x in printed.err.splitlines() if x.startswith("markovia: "))
            return error
        return json.loads(printed.out) if "--json" in line else printed.out

    return run
