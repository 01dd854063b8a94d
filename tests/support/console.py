"""The console in a process of its own, and someone who uses it with a browser that has no JavaScript."""

import html
import re
import socket
from html.parser import HTMLParser

import httpx

PASSWORD = "correct horse battery"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def words(response):
    """The text that a person sees on a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text.partition("<body>")[2])).split())


class _Forms(HTMLParser):
    """The fields that a browser would send for each form that posts, by its action."""

    def __init__(self, page):
        super().__init__()
        self.by_action, self._fields = {}, {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._fields = self.by_action.setdefault(given["action"], {}) if given.get("method") == "post" else {}
        elif tag == "input" and "name" in given and given.get("type") != "checkbox":
            self._fields[given["name"]] = given.get("value") or ""


class Visitor(httpx.Client):
    def __init__(self, origin):
        super().__init__(base_url=origin, follow_redirects=True, trust_env=False, timeout=60, verify=False)

    def sign_in(self, secret=PASSWORD, page="/"):
        return self.submit(self.get(page), "/sign-in", password=secret)

    def forms(self, page):
        return _Forms((self.get(page) if isinstance(page, str) else page).text).by_action

    def submit(self, page, action, **typed):
        """Fill in a form of this page, which is a path or a response, and post it."""
        origin = {"Origin": str(self.base_url).rstrip("/")}
        return self.post(action, data=self.forms(page)[action] | typed, headers=origin)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, words(response)
        return words(response)
