"""Putting the sandbox in place of the network, with a throwaway wallet key, signing key and state directory."""

import asyncio
import json
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

import httpx

from x402_trust.base import key_file, solana, urls
from x402_trust.files import write_private
from x402_trust.sandbox.catalogue import SITE
from x402_trust.sandbox.service import RPC_PATH, SOLANA_RPC_PATH, SandboxService
from x402_trust.settings import Settings


class Sandbox(httpx.AsyncBaseTransport):
    def __init__(self, settings: Settings, service: SandboxService | None = None) -> None:
        self._service = service or SandboxService()
        self.keys = self._service.keys
        directory = tempfile.mkdtemp(prefix="x402-trust-sandbox-")
        self.clean_up = weakref.finalize(self, _remove, directory, os.getpid())
        self.settings = replace(
            settings,
            api_base=SITE,
            base_rpc_url=SITE + RPC_PATH,
            private_key=secrets.token_hex(32),
            private_key_file=None,
            signer=None,
            solana_key_file=_throwaway_solana_key(directory) if settings.solana_key_file else None,
            solana_rpc_url=SITE + SOLANA_RPC_PATH,
            allowed_chains=Settings.allowed_chains,
            allowed_pay_to=None,
            keys=None,
            database_url=None,
            agent=None,
            notify_url=None,
            state_dir=directory,
            fetch_max_usd="0.05" if settings.fetch_max_usd is None else settings.fetch_max_usd,
        )
        if key := self.settings._solana_key:
            self._service.market.solana.fund(solana.address_of(key))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await asyncio.to_thread(self._respond, request)

    def _respond(self, request: httpx.Request) -> httpx.Response:
        body = request.read()
        if urls.origin(request.url) != SITE:
            sold = self._service.market.handle(request)
            goods = httpx.ByteStream(sold.read()) if sold.is_stream_consumed else _Relay(sold)
            return httpx.Response(sold.status_code, headers=sold.headers, stream=goods)
        response = self._service.handle(request.method, request.url.raw_path.decode(), request.headers, body)
        stream = httpx.ByteStream(json.dumps(response.body, separators=(",", ":")).encode())
        return httpx.Response(response.status, headers=response.headers, stream=stream)


class _Relay(httpx.AsyncByteStream):
    """Passes on a seller's stream piece by piece. If the seller's code raises, the buyer sees a broken connection."""

    def __init__(self, sold: httpx.Response) -> None:
        self._sold = sold

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            if isinstance(self._sold.stream, httpx.SyncByteStream):
                # The seller's generator may sleep between pieces, so it runs in a thread.
                pieces = self._sold.iter_raw()
                while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
                    yield piece
            else:
                async for piece in self._sold.aiter_raw():
                    yield piece
        except Exception as error:
            raise httpx.ReadError("The seller broke off its answer.") from error


def _throwaway_solana_key(directory: str) -> Path:
    """If the user has turned Solana on, it is on here too, but never with the user's own wallet."""
    path = Path(directory, key_file.SOLANA_FILE_NAME)
    write_private(path, key_file.new_solana_content())
    return path


def _remove(directory: str, owner: int) -> None:
    # A forked child must not delete its parent's directory when it exits.
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)
