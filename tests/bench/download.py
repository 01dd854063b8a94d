"""Downloads a URL to a file in a process of its own, and prints the milliseconds and the peak memory in bytes.

The arguments are `ours` or `plain`, the URL and the path. The time leaves out the imports.
"""

import os
import sys
import time
from pathlib import Path

import httpx

from tests.support.host import peak_memory
from x402_trust import Client


def ours(url, path):
    with Client() as client:
        result = client.fetch(url, to=path)
    assert result.charged and result.saved_id


def plain(url, path):
    with httpx.stream("GET", url, trust_env=False) as response, path.open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())


if __name__ == "__main__":
    side, url, path = sys.argv[1:]
    began = time.perf_counter()
    {"ours": ours, "plain": plain}[side](url, Path(path))
    print((time.perf_counter() - began) * 1000, peak_memory(os.getpid()))
