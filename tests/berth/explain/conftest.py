import json

import pytest

from berth.cli import main


@pytest.fixture
def explain(tmp_path, capsys):
    """Runs the command on these manifests, and returns its status and what it printed."""

    def run(manifests, *arguments):
        (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": manifests}))
        status = main(["explain", str(tmp_path / "dump.json"), *arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "unused")  # Or the command would leave its default behind.


@pytest.fixture
def text(explain):
    def run(manifests, *arguments):
        status, out, err = explain(manifests, *arguments)
        assert (status, err) == (0, "")
        return out

    return run
