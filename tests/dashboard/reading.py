"""Reads a page as a person would."""

from html.parser import HTMLParser

VOID = {"input", "br", "wbr", "img", "link", "meta"}
INLINE = {"a", "b", "q", "time", "code", "wbr"}


class _Text(HTMLParser):
    def __init__(self, element_id):
        super().__init__()
        self.element_id, self.depth, self.parts = element_id, 0, []

    def handle_starttag(self, tag, attributes):
        if self.depth or ("id", self.element_id) in attributes:
            self.depth += tag not in VOID
            self.parts.append("" if tag in INLINE else " ")

    def handle_startendtag(self, tag, attributes):
        pass

    def handle_endtag(self, tag):
        self.depth = max(self.depth - 1, 0)

    def handle_data(self, data):
        if self.depth:
            self.parts.append(data)


def text(response, element_id="live"):
    """Empty if the page has no such element."""
    reader = _Text(element_id)
    reader.feed(response.content.decode())
    return " ".join("".join(reader.parts).split())


def names(response):
    return [item.name for item in response.context["page"]]
