"""A proxy on loopback that ends each tunnel itself, so that a test service has a public name with no DNS look-up."""

import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


def server_context(ca, *names):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(*names).configure_cert(context)
    return context


class Proxy:
    """Whatever host is asked for, the bytes go to `service`, a Loopback. `asked` lists the hosts, with their ports.

    `kind` is `http`, `https` or `socks5`, or `tls` for no proxy at all but the service behind TLS. `refusal` is bytes
    to answer in place of opening a tunnel, which an `https` proxy needs.
    `heard` has everything that was said before a tunnel opened.
    """

    def __init__(self, service, context, kind="http"):
        self.asked, self.heard, self.refusal = [], b"", None
        self._service, self._context, self._kind = urlsplit(service.url), context, kind
        outer = self

        class Handler(StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    outer._serve(self.connection)

        class Server(ThreadingTCPServer):
            request_queue_size = 512

        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _serve(self, client):
        if self._kind == "https":
            client = self._context.wrap_socket(client, server_side=True)
        if self._kind != "tls":
            self.heard += (greeting := client.recv(65536))
            if self.refusal is not None:
                client.sendall(self.refusal)
                return
            (self._open_socks if self._kind == "socks5" else self._open_http)(client, greeting)
        with (
            self._context.wrap_socket(client, server_side=True) as inside,
            socket.create_connection((self._service.hostname, self._service.port)) as service,
        ):
            service.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = inside if inside.pending() else select.select([inside, service], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (service if source is inside else inside).sendall(data)

    def _open_http(self, client, greeting):
        self.asked.append(greeting.split()[1].decode())
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")

    def _open_socks(self, client, greeting):
        method = greeting[2]
        client.sendall(bytes([5, method]))
        if method == 2:
            self.heard += client.recv(600)
            client.sendall(b"\x01\x00")
        request = client.recv(300)
        self.asked.append(f"{request[5:-2].decode()}:{int.from_bytes(request[-2:])}")
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))

    def close(self):
        self._server.shutdown()
        self._server.server_close()
