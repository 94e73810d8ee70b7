"""Print pip constraints that pin each requirement of pyproject.toml to its lower bound."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if ">=" in requirement:
        # A constraint may not name extras.
        print(re.sub(r"\[.*\]", "", requirement).replace(">=", "=="))
