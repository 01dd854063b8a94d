"""A loopback relay to a test's PostgreSQL, which fails at a chosen statement."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    """Once, at the first message with these bytes: `lose_reply_to` ends the connection, and `stall_at` silences it.

    Each new connection is held up for `connect_seconds`, as by a database that has to wake up. What is sent to the
    database travels at `bytes_per_second`.
    """

    def __init__(self, database, port):
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), port
        self._sockets = [self._listener]
        self.url = database.url.replace(f":{port}/", f":{self._listener.getsockname()[1]}/") + "?sslmode=disable"
        self.lose_reply_to = self.stall_at = None
        self.connect_seconds, self.bytes_per_second = 0, None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                losing = threading.Event()
                for direction in (self._requests, self._replies):
                    threading.Thread(target=direction, args=(client, server, losing), daemon=True).start()

    def _requests(self, client, server, losing):
        time.sleep(self.connect_seconds)
        with suppress(OSError):
            while data := client.recv(65536):
                if self.stall_at and self.stall_at in data:
                    self.stall_at = None
                    return
                if self.lose_reply_to and self.lose_reply_to in data:
                    self.lose_reply_to = None
                    losing.set()
                if self.bytes_per_second:
                    time.sleep(len(data) / self.bytes_per_second)
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _replies(self, client, server, losing):
        with suppress(OSError):
            while (data := server.recv(65536)) and not losing.is_set():
                client.sendall(data)
            if losing.is_set():
                client.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
