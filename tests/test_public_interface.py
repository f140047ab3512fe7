"""What the docs promise is what the code offers."""

import re
from pathlib import Path

import pytest

from berth.cli import COMMANDS, main

ROOT = Path(__file__).parent.parent
INTERFACE = (ROOT / "docs/public-interface.md").read_text()
OPERATIONS = (ROOT / "docs/operations.md").read_text()


def found_in(pattern, *globs):
    return {name for glob in globs for file in ROOT.glob(glob) for name in re.findall(pattern, file.read_text())}


@pytest.mark.parametrize("command", [name for name in COMMANDS if not name.startswith("_")])
def test_each_commands_flags_are_listed(command, capsys, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")  # So that what `main` sets is undone.
    with pytest.raises(SystemExit):
        main([command, "--help"])

    offered = set(re.findall(r"^  (?:-\w[^\n]*?, )?(--[\w-]+)", capsys.readouterr().out, re.MULTILINE)) - {"--help"}
    listed = re.search(rf"^\| `berth {command}` \|(.*)", INTERFACE, re.MULTILINE)[1]
    assert set(re.findall(r"--[\w-]+", listed)) == offered


def test_each_setting_is_listed():
    read = found_in(r'"(BERTH_\w+|[A-Z]+_URL)"', "dashboard/**/*.py", "berth/**/*.py")

    assert read == set(re.findall(r"^\| `([A-Z_]+)`", OPERATIONS, re.MULTILINE))


def test_each_metric_is_listed():
    served = found_in(r'"((?:berth|scheduler|leader)_[a-z_]+)"', "scheduler_core/worker/*.py")

    listed = re.findall(r"^\| `([a-z]+_[a-z_]+)", OPERATIONS, re.MULTILINE)
    assert served == {name.removesuffix("_total") for name in listed}
