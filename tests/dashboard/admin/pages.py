"""Sends a page's form as a browser would."""

from collections import defaultdict
from html.parser import HTMLParser

from scheduler_core.models import PolicyRevision

REVISIONS = "/admin/scheduler_core/policyrevision/"


class _Controls(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.values = defaultdict(list)
        self._select = self._textarea = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "input" and attrs.get("type") == "checkbox":
            self.values[attrs["name"]] += ["on"] * ("checked" in attrs)
        elif tag == "input" and attrs.get("type") != "file":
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


def submit(client, page, changes=None):
    """`changes` are by the controls' names, and must be on the page. A box takes True or False."""
    values = dict(_Controls(page.text).values)
    changes = {"comment": "An edit"} | (changes or {})
    assert changes.keys() <= values.keys()
    return client.post(page.wsgi_request.get_full_path(), values | changes)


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


def activate(client, revision, replaces):
    return client.post(f"{REVISIONS}{revision.pk}/activate/", {"replaces": replaces.pk}, follow=True)
