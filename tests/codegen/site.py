"""A site on loopback that a test can edit: a mirror of the real one, or one invented from the committed contract."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

MANUAL = "/llms.txt"
OPENAPI = "/openapi.json"
KEYS = "/.well-known/x402-trust-keys.json"
INDEX = "/schemas"
PREVIEW = "/schemas/x402-trust-preview.schema.json"

# Pointers into PREVIEW and OPENAPI.
REPORT = "/properties/samples/items/properties/report"
HISTORY = "/paths/~1v1~1x402-history/post"
HISTORY_BODY = f"{HISTORY}/requestBody/content/application~1json/schema"


class Site:
    """`pages` holds, by path, text, bytes, or a function that answers through the request handler."""

    def __init__(self, pages, url):
        self.pages = pages
        self.url = url
        self.requests = []

    def reword(self, old, new):
        assert old in self.pages[MANUAL]
        self.pages[MANUAL] = self.pages[MANUAL].replace(old, new)

    def get(self, path, pointer=""):
        return _walk(json.loads(self.pages[path]), _tokens(pointer))

    def put(self, path, pointer, value):
        """Set a value in a JSON page. A last token of `-` appends to a list."""
        with self._parent(path, pointer) as (parent, last):
            if last == "-":
                parent.append(value)
            else:
                parent[last] = value

    def take(self, path, pointer):
        with self._parent(path, pointer) as (parent, last):
            return parent.pop(last)

    def publish(self, name, schema, linked=True):
        path = f"/schemas/{name}.schema.json"
        self.pages[path] = json.dumps(schema)
        if linked:
            self.pages[INDEX] = self.pages.get(INDEX, "") + f'<a href="{path}">{name}</a>\n'

    @contextmanager
    def _parent(self, path, pointer):
        document = self.get(path)
        *tokens, last = _tokens(pointer)
        yield _walk(document, tokens), last
        self.pages[path] = json.dumps(document)


def _tokens(pointer):
    return [token.replace("~1", "/") for token in pointer.split("/")[1:]]


def _walk(value, tokens):
    for token in tokens:
        value = value[int(token) if isinstance(value, list) else token]
    return value


def record(**properties):
    return {"type": "object", "properties": properties}


def reply(status, body=b"", **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return answer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        site.requests.append(self.path)
        page = site.pages.get(self.path, reply(404))
        answer = page if callable(page) else reply(200, page.encode() if isinstance(page, str) else page)
        # The build step hangs up on a download that it refuses.
        with suppress(ConnectionError):
            answer(self)

    def log_message(self, *_):
        pass


@contextmanager
def serve(pages):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = Site(dict(pages), f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.site
        finally:
            server.shutdown()
