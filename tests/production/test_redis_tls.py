"""rediss:// against a real Valkey with TLS, through each of Berth's three clients."""

import json
import subprocess

import pytest

from tests.commands import complaint, run_berth
from tests.support.processes import Process, free_port
from tests.support.programs import program

TRY_EACH_CLIENT = """
import asyncio, json
from berth.commands.doctor import _broker
from scheduler_core.models.changes import notify_pages
from scheduler_core.worker.app import app

try:
    app.send_task("berth.fixes", retry=False)
    celery = ""
except Exception as error:
    celery = str(error)
finding = _broker()
print(json.dumps([celery, asyncio.run(notify_pages()), finding.text if finding.remedy else ""]))
"""


@pytest.fixture(scope="module")
def tls_valkey(tmp_path_factory):
    """Its port, and its certificate, which names 127.0.0.1 alone."""
    folder, port = tmp_path_factory.mktemp("valkey"), free_port()
    certificate, key = folder / "server.crt", folder / "server.key"
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*openssl.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flags = ["--bind", "127.0.0.1", "--port", 0, "--tls-port", port, "--tls-auth-clients", "no", "--save", ""]
    flags += ["--tls-cert-file", certificate, "--tls-key-file", key, "--dir", folder]
    with Process([program("valkey-server"), *flags], folder / "log") as server:
        server.wait_until(lambda: "Ready to accept connections" in server.output)
        yield port, certificate


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("rediss://127.0.0.1:{port}/0", "certificate verify failed"),
        ("rediss://localhost:{port}/0?ssl_ca_certs={certificate}", "Hostname mismatch"),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}", ""),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=CERT_NONE", ""),
    ],
)
def test_every_client_checks_the_certificate_and_the_name(tls_valkey, tmp_path, url, problem):
    port, certificate = tls_valkey
    env = {"REDIS_URL": url.format(port=port, certificate=certificate), "BERTH_DATA_DIR": str(tmp_path)}
    done = run_berth("shell", "--no-imports", "--command", TRY_EACH_CLIENT, env=env)
    assert done.returncode == 0, done.stderr
    problems = json.loads(done.stdout)
    assert [problem in one if problem else not one for one in problems] == [True] * 3, problems


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("rediss://127.0.0.1/0?ssl_cert_reqs=yes", "ssl_cert_reqs in REDIS_URL must be one of required"),
        ("redis://127.0.0.1/0?ssl_cert_reqs=required", "must start with rediss://"),
    ],
)
def test_an_option_that_would_leave_a_client_unchecked_is_refused(tmp_path, url, said):
    assert said in complaint(run_berth("check", env={"REDIS_URL": url, "BERTH_DATA_DIR": str(tmp_path)}))
