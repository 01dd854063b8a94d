"""The real pipeline, with the sandbox in place of the network, the wallet, the keys and the state directory."""

import asyncio
import json
import secrets
import tempfile
from dataclasses import replace

import httpx

from x402_trust.sandbox.catalogue import SITE
from x402_trust.sandbox.service import RPC_PATH, SandboxService
from x402_trust.service.pipeline import Pipeline
from x402_trust.settings import Settings


class SandboxPipeline(Pipeline):
    def __init__(self, settings: Settings) -> None:
        service = SandboxService()
        self._directory = tempfile.TemporaryDirectory(prefix="x402-trust-sandbox-")
        throwaway = replace(
            settings,
            api_base=SITE,
            base_rpc_url=SITE + RPC_PATH,
            private_key=secrets.token_hex(32),
            allowed_chains=Settings.allowed_chains,
            allowed_pay_to=None,
            keys=None,
            state_dir=self._directory.name,
        )
        super().__init__(throwaway, network=_InProcess(service), pinned_keys=service.keys)

    async def aclose(self) -> None:
        await super().aclose()
        self._directory.cleanup()


class _InProcess(httpx.AsyncBaseTransport):
    def __init__(self, service: SandboxService) -> None:
        self._service = service

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await asyncio.to_thread(self._respond, request)

    def _respond(self, request: httpx.Request) -> httpx.Response:
        response = self._service.handle(request.method, request.url.raw_path.decode(), request.headers, request.content)
        body = httpx.ByteStream(json.dumps(response.body, separators=(",", ":")).encode())
        return httpx.Response(response.status, headers=response.headers, stream=body)
