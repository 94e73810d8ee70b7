"""The reference page names every command and option, and its examples run."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from cyclopts import App

from markovia.cli import launcher

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/commands.md").read_text("utf-8")


def options_by_command():
    options = {}
    for name, (module, _) in launcher.COMMANDS.items():
        command = import_module(f"markovia.cli.{module}").command
        if isinstance(command, App):
            apps = {f"{name} {part}": command[part] for part in command if part[0] != "-"}
        else:
            apps = {name: App(default_command=command)}
        for title, app in apps.items():
            arguments = app.assemble_argument_collection()
            options[title] = {arg.names[0] for arg in arguments if arg.names and not arg.children}
    return {title: {n for n in names if n.startswith("--")} for title, names in options.items()}


def test_the_page_names_each_command_and_option_and_no_other():
    commands = options_by_command()
    named = set(re.findall(r"--[a-z][a-z-]*", PAGE))
    assert [title for title in commands if f"markovia {title}" not in PAGE] == []
    assert named - {
        "--json",
        "--threads",
        "--help",
        "--long",
        "--no-header",
        "--jumps",
    } == set().union(*commands.values())


def test_the_examples_run_in_turn(run):
    lines = re.findall(r"^markovia (.*)", "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)), re.M)
    assert len(lines) > 5
    assert all(map(run, lines))


def test_the_first_command_of_the_readme_prints_a_model(run):
    line = re.search(r"/markovia (fit .*)", (ROOT / "README.md").read_text("utf-8"))[1]
    assert "HMM with 3 states" in run(line)


def test_help_does_not_import_numba():
    script = """
import sys
from markovia.cli.launcher import COMMANDS, main

assert main(["--help"]) == 0 and "numpy" not in sys.modules
assert not any(main([name, "--help"]) for name in COMMANDS)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
