"""Reads a recording on standard input, opens each of its pages, and prints what the API answers.

It logs in with the recorded session and token, at the time of the recording, so that nothing has expired.
"""

import json
import os
import sys
from datetime import datetime
from unittest import mock

import django
from django.test import Client


def get(path, **headers):
    response = Client().get(path, headers={"host": "localhost", **headers})
    assert response.status_code == 200, f"{path} answered {response.status_code}"
    return response


def check_the_operator(recording, answers):
    """The upgrade limits no one. Once limited, an operator reads the stored rows through the limit."""
    from django.contrib.auth.models import User

    from scheduler_core.models import UserLimit

    client, user = Client(headers={"host": "localhost"}), User.objects.get(username="olive")
    client.force_login(user)
    what_if = next(path for path in recording["pages"] if path.startswith("/what-if/") and "?" in path)
    of_pods = [path for path in answers if path.startswith("/api/v1/pods/default/") and "decision" in path]
    assert {client.get(path).status_code for path in (what_if, *of_pods)} == {200}
    limit = UserLimit.objects.create(user=user, namespaces=["default"])
    assert client.get(what_if).status_code == 404  # It was asked by someone who saw the whole cluster.
    assert [path for path in of_pods if client.get(path).json() != answers[path]] == []
    limit.namespaces = ["elsewhere"]
    limit.save()
    assert {client.get(path).status_code for path in of_pods} == {404}


def main():
    recording = json.load(sys.stdin)
    os.environ.update(DJANGO_SETTINGS_MODULE="dashboard.settings", BERTH_SECRET_KEY=recording["secret_key"])
    django.setup()
    with mock.patch("django.utils.timezone.now", return_value=datetime.fromisoformat(recording["now"])):
        for path in recording["pages"]:
            get(path, cookie=recording["cookie"])
        answers = {path: get(path, authorization=f"Bearer {recording['token']}").json() for path in recording["api"]}
        check_the_operator(recording, answers)
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
