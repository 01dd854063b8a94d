"""Sellers on other people's unmodified middlewares, all on loopback. Those for Node are in sellers.mjs."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from eth_utils import to_checksum_address
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse

from tests.interop.programs import SELLER_MODULES, installed
from tests.support.official import Site
from tests.support.stage import GOODS, Raw
from x402_trust.sandbox.catalogue import Endpoint

ON_NODE = ("express", "hono", "version1", "mppx")
DOWNLOAD = "https://files.example.com/goods.zip"


def origin(name):
    return f"https://{name}.example.com"


def payee(name):
    """The address that the stage's reports have seen at this seller."""
    return to_checksum_address(Endpoint(origin(name), None, None, 90, "proceed").pay_to)


@contextmanager
def node_sellers(facilitator, home):
    """Gives the URL of the one process that serves them all."""
    # Node looks for an imported package in the directories above the script.
    (home / "node_modules").symlink_to(installed("mppx", SELLER_MODULES).parent)
    script = shutil.copy(Path(__file__).with_suffix(".mjs"), home)
    command = ["node", script, facilitator.url, json.dumps({name: payee(name) for name in ON_NODE})]
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def pympp_seller(facilitator):
    # Every run of pytest imports this module, and few of them need pympp.
    from mpp.methods.evm import BASE_USDC
    from mpp.methods.evm import server as evm
    from mpp.server import Mpp, pay

    method = evm.charge(currency=BASE_USDC, recipient=payee("pympp"), facilitator=facilitator.url)
    seller = Mpp(methods=method, realm="example.com", secret_key=secrets.token_hex(32))
    app = FastAPI()

    @app.api_route("/{name}", methods=["GET", "POST"])
    @pay(seller.charge(amount="0.01"))
    async def answer(request: Request, credential, receipt):
        if request.url.path == "/download":
            return RedirectResponse(DOWNLOAD, 302)
        return JSONResponse(await request.json() if request.method == "POST" else GOODS)

    return Site(app)


def forward(seen, url):
    """Passes a request that reached the stage on to a seller with all its headers, and gives the seller's reply."""
    request = httpx.Request(seen.method, url + seen.target, headers=seen.headers, content=seen.body)
    client = httpx.Client(trust_env=False, timeout=30)
    reply = client.send(request, stream=True)
    framing = ("connection", "keep-alive", "transfer-encoding")
    headers = {name.title(): value for name, value in reply.headers.items() if name not in framing}
    if reply.headers.get("content-type") == "text/event-stream":
        return Raw(reply.status_code, _chunks(client, reply), headers | {"Transfer-Encoding": "chunked"})
    with closing(client):
        return Raw(reply.status_code, b"".join(reply.iter_raw()), headers)


def _chunks(client, reply):
    """Passes each piece of a stream on as it comes."""
    with closing(client):
        for piece in reply.iter_raw():
            yield b"%x\r\n%b\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


def release_stream(url):
    """Lets a stream of the Node sellers end, and says whether one was waiting."""
    return httpx.get(url, headers={"Host": "release.example.com"}, trust_env=False).json()
