from concurrent.futures import ThreadPoolExecutor
from queue import Empty

import pytest
from kombu import Connection
from kombu.exceptions import ContentDisallowed

from scheduler_core.worker.app import app
from scheduler_core.worker.folder_broker import Transport


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = str(tmp_path / "broker")
    return lambda: Connection(transport=Transport, transport_options={"folder": folder})


def test_each_message_reaches_one_of_two_readers_that_race_the_writer(connect, tmp_path):
    def read(writing):
        numbers = []
        with connect() as connection, connection.SimpleQueue("tasks", no_ack=True) as queue:
            while True:
                written = writing.done()
                try:
                    numbers.append(queue.get_nowait().payload["number"])
                except Empty:
                    if written:
                        return numbers

    def write():
        with connect() as connection, connection.SimpleQueue("tasks") as queue:
            for number in range(400):
                queue.put({"number": number, "padding": "x" * 50_000})

    with ThreadPoolExecutor(3) as threads:
        writing = threads.submit(write)
        first, second = threads.map(read, [writing, writing])

    assert sorted(first + second) == list(range(400))
    assert first == sorted(first)
    assert [path.name for path in tmp_path.rglob("*")] == ["broker"]


def test_what_a_crash_leaves_behind_is_not_delivered(connect, tmp_path):
    with connect() as connection, connection.SimpleQueue("tasks", no_ack=True) as queue:
        queue.put("whole")
        (tmp_path / "broker/0_a.draft").write_text('{"body": "ha')
        (tmp_path / "broker/0_b.tasks.msg").touch()

        assert queue.get_nowait().payload == "whole"
        with pytest.raises(Empty):
            queue.get_nowait()


@pytest.mark.parametrize("serializer", ["pickle", "yaml"])
def test_the_app_accepts_only_json(serializer):
    with app.connection() as connection, connection.SimpleQueue("other", no_ack=True) as queue:
        queue.put({"a": 1}, serializer=serializer)
        message = queue.get_nowait()
        message.accept = app.amqp.TaskConsumer(connection.default_channel).accept

        with pytest.raises(ContentDisallowed):
            message.decode()
