"""Requests to a running Berth, without a browser."""

import contextlib
import re
import secrets
from urllib.parse import urlencode

import urllib3
from websockets.sync.client import connect

from tests.support.processes import PATIENCE

ADMIN_PASSWORD = "a password for tests"


class Visitor:
    """For a process that has a `url` and a `port`."""

    def request(self, path, method="GET", **options):
        return urllib3.request(method, self.url + path, timeout=PATIENCE, retries=False, **options)

    def status(self, path):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.request(path).status

    def send_login(self):
        token = secrets.token_hex(16)
        form = urlencode({"username": "admin", "password": ADMIN_PASSWORD, "csrfmiddlewaretoken": token})
        headers = {"Cookie": f"csrftoken={token}", "Content-Type": "application/x-www-form-urlencoded"}
        return self.request("/login/", "POST", body=form, headers=headers)

    def log_in(self):
        """Returns the session's cookie."""
        return re.search(r"sessionid=\w+", self.send_login().headers["Set-Cookie"])[0]

    def page(self, path, cookie):
        response = self.request(path, headers={"Cookie": cookie})
        assert response.status == 200
        return response.data.decode()

    def websocket(self, cookie):
        address = f"ws://127.0.0.1:{self.port}/ws/"
        return connect(address, origin=self.url, additional_headers={"Cookie": cookie}, proxy=None, open_timeout=60)
