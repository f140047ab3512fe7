"""Sends a page's form as a browser would."""

from collections import defaultdict
from html.parser import HTMLParser

from scheduler_core.models import PolicyRevision
from scheduler_core.models.policy import last_activation

REVISIONS = "/admin/scheduler_core/policyrevision/"


class _Controls(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.values = defaultdict(list)
        self._select = self._textarea = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "input" and attrs.get("type") in ("checkbox", "radio"):
            self.values[attrs["name"]] += [attrs.get("value", "on")] * ("checked" in attrs)
        elif tag == "input" and attrs.get("type") == "file":
            self.values[attrs["name"]] = []
        elif tag == "input":
            self.values[attrs["name"]].append(attrs.get("value", ""))
        elif tag == "select":
            self._select = self.values[attrs["name"]]
            self._select.append("")
        elif tag == "option" and "selected" in attrs:
            self._select[-1] = attrs["value"]
        elif tag == "textarea":
            self._textarea = self.values[attrs["name"]]

    def handle_data(self, data):
        if self._textarea is not None:
            self._textarea.append(data.replace("\n", "\r\n"))
            self._textarea = None


def send(client, page, changes=None, button=None, to=None):
    """`changes` are by the controls' names, and must be on the page. A box takes True or False."""
    values = dict(_Controls(page.text).values)
    assert (changes or {}).keys() <= values.keys()
    pressed = {button: ""} if isinstance(button, str) else button or {}
    return client.post(to or page.wsgi_request.get_full_path(), values | (changes or {}) | pressed, follow=bool(to))


def submit(client, page, changes=None):
    """Sends a form that saves a revision."""
    return send(client, page, {"comment": "An edit"} | (changes or {}))


def user_page(client, user, page="change"):
    return client.get(f"/admin/auth/user/{user.pk}/{page}/")


def press_pause(client, pause, reason="", page=None):
    """On the first page as it is now, or on one that was opened earlier."""
    return send(client, page or client.get("/admin/"), button={"pause": pause, "reason": reason}, to="/admin/pause/")


def open_form(client, document):
    return client.get(f"{REVISIONS}add/?from={PolicyRevision.record(document, comment='The start').pk}")


def saved(response):
    assert response.status_code == 302, response.context["form"].errors
    return PolicyRevision.objects.get(pk=response.url.split("/")[-2])


def edit(client, document, changes=None):
    """The document that the form makes of this one."""
    return saved(submit(client, open_form(client, document), changes)).document


def errors(response):
    assert response.status_code == 200
    return {name: " ".join(messages) for name, messages in response.context["form"].errors.items()}


def activate(client, revision, page=None):
    """From a page that was opened earlier, or else from a current one."""
    version = _Controls(page.text).values["activation"] if page else last_activation()
    return client.post(f"{REVISIONS}{revision.pk}/activate/", {"activation": version}, follow=True)
