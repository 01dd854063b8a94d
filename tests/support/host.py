"""An MCP host that speaks raw JSON-RPC to the server's process, so that tests see exactly what is on the wire."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

import psutil

SERVER = [str(Path(sys.executable).with_name("x402-trust-mcp"))]


class Host:
    def __init__(self, env, *arguments, command=SERVER, cwd=None, capabilities=None):
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *arguments],
            env=os.environ | env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )
        self.lines = []
        self.notifications = []
        self._ids = itertools.count(1)
        self._waiting = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": capabilities or {},
            "clientInfo": {"name": "tests", "version": "1"},
        }
        self.hello = self.request("initialize", hello).result(60)["result"]
        self.notify("notifications/initialized", {})

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            message = json.loads(line)
            if "method" not in message and message.get("id") in self._waiting:
                self._waiting.pop(message["id"]).set_result(message)
            else:
                self.notifications.append(message)
        for future in list(self._waiting.values()):
            future.set_exception(EOFError("the server has closed its output"))

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def notify(self, method, params):
        self._write({"method": method, "params": params})

    def request(self, method, params):
        future = Future()
        future.id = next(self._ids)
        self._waiting[future.id] = future
        self._write({"id": future.id, "method": method, "params": params})
        return future

    def tools(self):
        return self.request("tools/list", {}).result(60)["result"]["tools"]

    def start(self, tool, /, meta=None, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {}))

    def result(self, tool, /, **arguments):
        """The whole `CallToolResult`."""
        return self.start(tool, **arguments).result(120)["result"]

    def call(self, tool, /, **arguments):
        """The JSON in the result's first text block."""
        return payload(self.result(tool, **arguments))

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 10_000_000, 0).decode()

    @property
    def memory(self):
        return psutil.Process(self.process.pid).memory_info().rss

    @property
    def peak_memory(self):
        """Only Linux tells another process's peak."""
        return peak_memory(self.process.pid) if psutil.LINUX else self.memory

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.stdin.close()
        try:
            return self.process.wait(60)
        finally:
            self.kill()
            self._reader.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def payload(result):
    """A result's JSON, after checking that its text and its structured form agree."""
    value = json.loads(result["content"][0]["text"])
    assert result.get("structuredContent") == (None if result.get("isError") else value)
    return value
