"""The other side of every test: the sandbox's service and chain behind a real loopback socket, with faults on demand.

    stage.edit_quote = lambda quote: ...        change the 402's terms, in place
    stage.edit_answer = lambda answer: ...      change an answer before it is signed, in place
    stage.on_request = lambda seen, serve: ...  answer any request yourself; `serve()` gives the honest Response
    stage.on_paid, stage.on_rpc                 the same, for requests with a payment and for the RPC

    stage.on_seller                             the same, for requests to any other host: the sandbox's sellers

A hook returns a Response, a Raw reply, or DROP to close the connection without a word.
"""

import base64
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from eth_keys.datatypes import PrivateKey

from x402_trust import AsyncClient, Client, Settings
from x402_trust.base import key_file, solana
from x402_trust.base.variables import VARIABLES
from x402_trust.files import write_private
from x402_trust.sandbox.catalogue import Endpoint
from x402_trust.sandbox.service import RPC_PATH, SOLANA_RPC_PATH, Response, SandboxService
from x402_trust.sandbox.stalls import Stall

DROP = object()
SHOP = "https://shop.example.com/item"
GOODS = {"goods": "delivered"}


def b64(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def url(n):
    return f"https://api{n}.example.com/v1/thing"


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def failure(error_class, call, /, **arguments):
    """The error that a call must raise."""
    with pytest.raises(error_class) as caught:
        call(**arguments)
    return caught.value


def once(hook):
    """A hook for the first request only."""
    turns = iter([hook])
    return lambda seen, serve: next(turns, lambda *_: serve())(seen, serve)


def when_paid(hook):
    """A hook for the requests that carry a payment."""
    return lambda seen, serve: hook(seen, serve) if seen.payment else serve()


def settle_then(reply):
    """A hook by which the service takes the money and then gives `reply` in place of the answer."""
    return lambda seen, serve: (serve(), reply)[1]


class Hold:
    """A hook that keeps requests waiting until `release()`, before they are served or after."""

    def __init__(self, *, served=False):
        self.arrived = threading.Event()
        self._released = threading.Event()
        self.release = self._released.set
        self._served = served

    def __call__(self, seen, serve):
        response = serve() if self._served else None
        self.arrived.set()
        self._released.wait(60)
        return response or serve()


class Clock:
    def __init__(self):
        self._real = time.time
        self._offset = 0
        self.followers = []

    def __call__(self):
        return self._real() + self._offset

    def jump(self, seconds):
        for follower in self.followers:
            follower(self._offset + seconds)
        self._offset += seconds


@dataclass
class Raw:
    """A reply as bytes. A body that is an iterable is streamed, and ends with the connection."""

    status: int
    body: bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)


def _on_the_wire(pieces, chunked):
    """A seller's stream as it is sent. If the seller's generator raises, the body is cut off before its end."""
    with suppress(Exception):
        for piece in filter(None, pieces):
            yield b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece
        if chunked:
            yield b"0\r\n\r\n"


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def host(self):
        return self.headers.get("host", "").partition(":")[0]

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @property
    def payment(self):
        header = self.headers.get("payment-signature") or self.headers.get("x-payment")
        return header and json.loads(base64.b64decode(header, validate=True))


class Loopback:
    """An HTTP server on a free loopback port. `respond(seen)` answers, and `seen` lists what arrived."""

    def __init__(self, respond):
        self.seen = []
        self.clock_offset = 0
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                seen = Seen(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                outer.seen.append(seen)
                outer._send(self, respond(seen))

            do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = serve

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _send(self, handler, reply):
        if reply is DROP:
            handler.close_connection = True
            return
        body = json.dumps(reply.body, separators=(",", ":")).encode() if isinstance(reply, Response) else reply.body
        whole = isinstance(body, bytes)
        headers = {"Content-Type": "application/json", "Date": formatdate(time.time() + self.clock_offset, usegmt=True)}
        headers |= {"Content-Length": str(len(body))} if whole else {"Connection": "close"}
        handler.send_response_only(reply.status)
        for name, value in (headers | reply.headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        for chunk in () if handler.command == "HEAD" else [body] if whole else body:
            handler.wfile.write(chunk)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Stage(Loopback):
    def __init__(self, directory, database=None):
        """With a `database` from tests.support.postgres, the state is kept there."""
        super().__init__(self._respond)
        self.database, self.on_seller = database, None
        self.edit_quote = self.edit_answer = self.on_request = self.on_paid = self.on_rpc = None
        self.service = _EditableService(self)
        self.token = self.service.token
        self.solana, self.solana_key_file = self.service.market.solana, None
        self.state_dir = directory / "state"
        self.state_file = self.state_dir / "x402-trust.sqlite3"
        self.private_key = secrets.token_hex(32)
        self.address = PrivateKey(bytes.fromhex(self.private_key)).public_key.to_checksum_address()
        self.key_document = {
            "keys": [
                {"keyId": name, "publicKey": base64.urlsafe_b64encode(key).decode().rstrip("=")}
                for name, key in self.service.keys.items()
            ]
        }
        self.keys_file = directory / "keys.json"
        self.keys_file.write_text(json.dumps(self.key_document))
        self._clients = []

    def _respond(self, seen):
        def serve():
            return self.service.handle(seen.method, seen.target, seen.headers, seen.body)

        if seen.host != "127.0.0.1" and seen.host in self._seller_hosts():
            return self.on_seller(seen, lambda: self.sell(seen)) if self.on_seller else self.sell(seen)
        if seen.target.startswith(RPC_PATH):
            hook = self.on_rpc
        else:
            hook = ("payment-signature" in seen.headers and self.on_paid) or self.on_request
        return hook(seen, serve) if hook else serve()

    def _seller_hosts(self):
        return {stall.endpoint.host for stall in self.service.market.stalls}

    def sell(self, seen):
        url = f"https://{seen.headers['host']}{seen.target}"
        sold = self.service.market.handle(httpx.Request(seen.method, url, headers=seen.headers, content=seen.body))
        headers = {name.title(): value for name, value in sold.headers.items()}
        if sold.is_stream_consumed:
            return Raw(sold.status_code, sold.read(), headers)
        chunked = "Content-Length" not in headers
        headers |= {"Transfer-Encoding": "chunked"} if chunked else {}
        return Raw(sold.status_code, _on_the_wire(sold.iter_raw(), chunked), headers)

    def seller(self, url=SHOP, price=10_000, verdict="proceed", answer=None, on_solana=False, **stall):
        """Open a seller, and return its Stall. Tests reach it with the `internet` fixture.

        Other keywords are fields of the Stall, such as `job_polls=2` or `sign_in=True`.
        """
        endpoint = Endpoint(url, None, None, 90, verdict, price, on_solana=on_solana)
        self.service.market.stalls.append(
            Stall(endpoint, answer or (lambda _: httpx.Response(200, json=GOODS)), **stall)
        )
        return self.service.market.stalls[-1]

    def quoting(self, edit):
        """Change the sellers' quotes, in place."""
        honest = self.service.market.quote

        def quote(stall):
            edit(changed := honest(stall))
            return changed

        self.service.market.quote = quote

    @property
    def at_sellers(self):
        return [seen for seen in self.seen if seen.host != "127.0.0.1"]

    @property
    def sales(self):
        return self.service.market.sales

    @property
    def reports(self):
        """The URL of each report that was paid for."""
        return [seen.json["resource"] for seen in self.seen if seen.payment and seen.target == "/v1/x402-trust"]

    def solana_wallet(self, units=1_000_000):
        """Give the stage's clients a wallet on the sandbox's Solana too, and return its address."""
        self.solana_key_file = self.keys_file.with_name("solana.json")
        write_private(self.solana_key_file, content := key_file.new_solana_content())
        self.solana.fund(address := solana.address_of(bytes(json.loads(content))), units)
        return address

    def _values(self, overrides):
        return {
            "api_base": self.url,
            "base_rpc_url": self.url + RPC_PATH,
            "private_key": self.private_key,
            "keys": str(self.keys_file),
            "state_dir": str(self.state_dir),
            "database_url": self.database and self.database.url,
            "solana_key_file": self.solana_key_file,
            # Whoever turns Solana on gets the stage's node, and never the public one.
            "solana_rpc_url": self.url + SOLANA_RPC_PATH
            if self.solana_key_file or "solana_key_file" in overrides
            else None,
        } | overrides

    def settings(self, **overrides):
        return Settings(**self._values(overrides))

    def env(self, **overrides):
        """The same settings as variables. None leaves one unset."""
        return {VARIABLES[name]: str(value) for name, value in self._values(overrides).items() if value is not None}

    def buyer(self, **options):
        """A client that may pay a seller five cents."""
        return self.client(**{"fetch_max_usd": "0.05"} | options)

    def client(self, signer=None, approve=None, **overrides):
        self._clients.append(Client(self.settings(**overrides), signer=signer, approve=approve))
        return self._clients[-1]

    def async_client(self, signer=None, approve=None, **overrides):
        return AsyncClient(self.settings(**overrides), signer=signer, approve=approve)

    def offer(self, **terms):
        """Change these terms of the offer in every quote."""
        self.edit_quote = lambda quote: quote["accepts"][0].update(terms)

    def rows(self, table="payments"):
        """A table of the state file, as another program would read it."""
        if self.database:
            return self.database.rows(table)
        with closing(sqlite3.connect(self.state_file)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(f"SELECT * FROM {table}")]

    def alter(self, statement, *values):
        if self.database:
            self.database.execute(statement.replace("?", "%s"), values)
            return
        with closing(sqlite3.connect(self.state_file)) as db, db:
            db.execute(statement, values)

    @property
    def requests(self):
        """What the service received, without the RPC's calls."""
        return [seen for seen in self.seen if not seen.target.startswith(RPC_PATH)]

    @property
    def payments(self):
        """Every payment that arrived, repeats included."""
        return [seen.payment for seen in self.seen if seen.payment]

    @property
    def authorizations(self):
        """The distinct authorizations that arrived."""
        return list({(a := p["payload"]["authorization"])["nonce"]: a for p in self.payments}.values())

    @property
    def signed(self):
        return sum(int(authorization["value"]) for authorization in self.authorizations)

    @property
    def balance(self):
        return self.token.balances[self.address.lower()]

    @balance.setter
    def balance(self, units):
        self.token.balances[self.address.lower()] = units

    def close(self):
        for client in self._clients:
            client.close()
        super().close()


class _EditableService(SandboxService):
    def __init__(self, stage):
        super().__init__()
        self._stage = stage

    def quote(self, route):
        quote = super().quote(route)
        if self._stage.edit_quote:
            self._stage.edit_quote(quote)
        return quote

    def answer(self, operation, arguments):
        answer = super().answer(operation, arguments)
        del answer["sandbox"]
        if self._stage.edit_answer:
            self._stage.edit_answer(answer)
        return answer
