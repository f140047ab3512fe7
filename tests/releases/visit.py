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


def main():
    recording = json.load(sys.stdin)
    os.environ.update(DJANGO_SETTINGS_MODULE="dashboard.settings", BERTH_SECRET_KEY=recording["secret_key"])
    django.setup()
    with mock.patch("django.utils.timezone.now", return_value=datetime.fromisoformat(recording["now"])):
        for path in recording["pages"]:
            get(path, cookie=recording["cookie"])
        answers = {path: get(path, authorization=f"Bearer {recording['token']}").json() for path in recording["api"]}
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
