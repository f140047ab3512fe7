"""Makes the pictures of the pages in docs/images/ from the demo: `uv run python -m tests.browser.screenshots`."""

import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.chromium import launch, log_in, wait_until_live
from tests.support.berth import ADMIN_PASSWORD, Berth

IMAGES = Path(__file__).parents[2] / "docs" / "images"
WARM_UP_SECONDS = 180  # For the charts to have something to show.


def shoot(page, address, name, height, ready, scheme="light"):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 1280, "height": height})
    page.goto(address)
    wait_until_live(page)
    expect(page.locator("#live")).to_contain_text(ready)
    page.screenshot(path=IMAGES / f"{name}.png")


def shoot_admin(page, address, name, height):
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": height})
    assert page.goto(address).ok
    page.screenshot(path=IMAGES / f"{name}.png")


def page_of_pod(page, url, query):
    pod = page.request.get(f"{url}/api/v1/pods/?sort=age&{query}").json()["items"][0]
    return f"{url}/pods/{pod['namespace']}/{pod['name']}/"


def main():
    with tempfile.TemporaryDirectory() as folder, Berth(Path(folder)) as berth:
        url = berth.wait_until_ready().url
        time.sleep(WARM_UP_SECONDS)
        with launch() as browser:
            page = browser.new_page()
            log_in(page, url, "admin", ADMIN_PASSWORD)
            shoot(page, f"{url}/nodes/", "nodes", 820, "OutOfSync")
            shoot(page, f"{url}/", "overview", 1390, "OutOfSync")
            shoot(page, f"{url}/queues/", "queues", 1120, "vision borrows")
            shoot(page, page_of_pod(page, url, "q=backfill"), "pod", 1340, "fits on")
            shoot(page, page_of_pod(page, url, "q=storefront&state=running"), "scores", 760, "Chosen", "dark")
            shoot_admin(page, f"{url}/admin/", "admin", 800)
            shoot_admin(page, f"{url}/admin/scheduler_core/policyrevision/add/", "admin-form", 1000)


if __name__ == "__main__":
    main()
