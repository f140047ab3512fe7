import pytest
from django.conf import settings
from django.test import Client

from tests.accounts import make_user
from tests.browser.chromium import launch, wait_until_live
from tests.browser.site import Site
from tests.support.processes import PATIENCE


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, beside which no async test could start."""
    with pytest.MonkeyPatch.context() as patch, launch() as chromium:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield chromium


@pytest.fixture
def console_errors():
    """Any that are left when the test ends fail it."""
    errors = []
    yield errors
    assert not errors


@pytest.fixture
def page(browser, console_errors):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("console", lambda message: console_errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        yield page


@pytest.fixture
def site(browser, transactional_db):
    running = Site()
    running.start()
    yield running
    running.stop()


@pytest.fixture
def visit(site, page):
    """Opens a path as an operator, and returns the page once it is live."""
    client = Client()
    client.force_login(make_user("olive"))
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": site.url}])

    def open_path(path):
        page.goto(site.url + path)
        wait_until_live(page)
        return page

    return open_path
