import os
import socket

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from berth.processes.listening import allow_host


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_listening_on_every_address_allows_the_machines_name_and_no_other(monkeypatch, host):
    monkeypatch.setenv("BERTH_ALLOWED_HOSTS", "")
    allow_host(host)
    assert os.environ["BERTH_ALLOWED_HOSTS"].strip(",") == socket.gethostname()


def test_berth_answers_to_addresses_and_its_own_names_only(start_berth):
    berth = start_berth(env={"BERTH_ALLOWED_HOSTS": "berth.tools.svc"})
    own = ["localhost:8000", "192.0.2.7:30080", "[2001:db8::1]", "berth.tools.svc"]
    foreign = ["elsewhere.example", "192.0.2.7.elsewhere.example", "192.0.2.7@elsewhere.example"]

    answers = {host: berth.request("/login/", headers={"Host": host}) for host in own + foreign}

    assert [host for host, answer in answers.items() if answer.status == 200] == own
    assert b"BERTH_ALLOWED_HOSTS" in answers["elsewhere.example"].data

    def open_websocket(host):
        loopback = socket.create_connection(("127.0.0.1", berth.port))
        headers = {"Cookie": berth.log_in()}
        return connect(f"ws://{host}/ws/", sock=loopback, origin=f"http://{host}", additional_headers=headers)

    with open_websocket("192.0.2.7") as websocket:
        assert websocket.recv()
    with pytest.raises(InvalidStatus):
        open_websocket("elsewhere.example")


def test_a_wrong_host_is_logged_in_one_line_that_names_the_setting(client, caplog):
    assert client.get("/login/", headers={"Host": "elsewhere.example"}).status_code == 400

    (line,) = caplog.text.splitlines()
    assert "'elsewhere.example'" in line
    assert "BERTH_ALLOWED_HOSTS" in line
