import json
import socket

import pytest

from tests.builders import policy
from tests.commands import complaint, run_berth

FILES = {
    "not-a-kubeconfig": "hello: world",
    "unknown-plugin.json": json.dumps(policy({"plugins": {"multiPoint": {"enabled": [{"name": "Nonesuch"}]}}})),
    "fights.json": json.dumps(policy({"schedulerName": "default-scheduler"})),
    "damaged/berth.sqlite3": "This is no database, though it is long enough to be taken for one. " * 10,
}


@pytest.fixture
def up(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    return lambda *flags, **env: complaint(
        run_berth("up", "--port=0", "--data-dir=data", *flags, env=env, cwd=tmp_path)
    )


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--port=70000", "not a port"),
        ("--obs", "unrecognized arguments: --obs"),
        ("--context=prod", "--context needs --kubeconfig"),
        ("--kubeconfig=", "the path is empty"),
        ("--kubeconfig=a --from b", "not allowed with"),
        ("--kubeconfig=missing", "missing"),
        ("--kubeconfig=not-a-kubeconfig", "not-a-kubeconfig"),
        ("--from=missing.yaml", "missing.yaml"),
        ("--policy=unknown-plugin.json", "Nonesuch"),
        ("--policy=fights.json", "--replace-default-scheduler"),
        ("--data-dir=fights.json", "as the data folder"),
        ("--data-dir=damaged", "not a database"),
    ],
)
def test_bad_input_gets_one_line_that_names_it(up, flags, named):
    assert named in up(*flags.split())


def test_a_port_in_use(up):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is in use. Choose another with --port." in up(f"--port={port}")
        assert "Choose another with --metrics-port." in up(f"--metrics-port={port}")


def test_a_setting_that_is_no_number(up):
    assert "BERTH_RETENTION_DAYS must be a number above 0, not '7d'" in up(BERTH_RETENTION_DAYS="7d")


def test_a_refused_credential(up, control_plane, tmp_path):
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", user={"token": "a-stale-token"})

    said = up(f"--kubeconfig={kubeconfig}")

    assert "a-stale-token" not in said
    assert not (tmp_path / "data").exists()
