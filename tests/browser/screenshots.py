"""Makes the pictures of the pages in docs/images/ from the demo: `uv run python -m tests.browser.screenshots`."""

import io
import os
from pathlib import Path

import django
from PIL import Image

os.environ |= {"DJANGO_SETTINGS_MODULE": "tests.settings", "DJANGO_ALLOW_ASYNC_UNSAFE": "true"}
django.setup()

from django.core.management import call_command  # noqa: E402

from dashboard.templatetags.frame import pod_url  # noqa: E402
from scheduler_core.models import PodRecord  # noqa: E402
from scheduler_core.sources.sandbox.demo import demo_policy, demo_source  # noqa: E402
from tests.accounts import PASSWORD, make_user  # noqa: E402
from tests.browser.chromium import launch, log_in, wait_until_live  # noqa: E402
from tests.browser.site import Site  # noqa: E402
from tests.stage import Stage  # noqa: E402

IMAGES = Path(__file__).parents[2] / "docs" / "images"
SECONDS = 3620  # The charts are full, and the demo's nodes are in trouble.


def shots():
    """The name, path, colour scheme and height of each."""
    pods = PodRecord.objects.order_by("-created", "name")
    return [
        ("overview", "/", "light", 870),
        ("pod", pod_url(pods.filter(name__startswith="warehouse-sync").first()), "light", 900),
        ("scores", pod_url(pods.filter(name__startswith="storefront", state="running").first()), "dark", 720),
        ("nodes", "/nodes/", "light", 780),
    ]


def main():
    call_command("migrate", verbosity=0)
    stage = Stage(source=demo_source, policy=demo_policy(), ago=SECONDS)
    stage.wait(SECONDS, step=2)
    stage.worker(source="demo")
    make_user("operator")
    site = Site()
    site.start()
    with launch() as browser:
        page = browser.new_page()
        log_in(page, site.url, "operator", PASSWORD)
        for name, path, scheme, height in shots():
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": 1280, "height": height})
            stage.settle()
            page.goto(site.url + path)
            wait_until_live(page)
            picture = Image.open(io.BytesIO(page.screenshot()))
            picture.quantize(method=Image.Quantize.FASTOCTREE).save(IMAGES / f"{name}.png", optimize=True)
    site.stop()


if __name__ == "__main__":
    main()
