"""Chromium, and what every test asks of a page."""

import contextlib
import shutil

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import PATIENCE
from tests.support.programs import unavailable

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextlib.contextmanager
def launch():
    program = shutil.which("chromium")
    if program is None:
        unavailable("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


def log_in(page, url, name, password):
    page.goto(f"{url}/login/")
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(password)
    page.get_by_role("button", name="Log in").click()
    wait_until_live(page)


def wait_until_live(page):
    expect(page.locator("#connection")).to_have_text("Live")


def assert_accessible(page, *only_rules):
    options = {"resultTypes": ["violations"]} | ({"runOnly": only_rules} if only_rules else {})
    violations = Axe().run(page, options=options).response["violations"]
    assert not violations, (page.url, [(one["id"], [node["html"] for node in one["nodes"][:3]]) for one in violations])
