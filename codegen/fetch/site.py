"""Downloads documents from one origin. Each download has a deadline and a size limit."""

import asyncio
import json
from typing import Any

import httpx

from codegen.errors import SiteError, quoted

OFFICIAL_HOST = "x402-trust.com"
DEADLINE_SECONDS = 30.0
# The largest real document is under 30 kB.
MAX_BYTES = 2_000_000
MAX_REDIRECTS = 3


class Site:
    def __init__(self, base: str, client: httpx.AsyncClient, deadline: float) -> None:
        try:
            self._base = httpx.URL(base.rstrip("/") + "/")
        except httpx.InvalidURL as error:
            raise SiteError(f"{quoted(base)} is not a URL") from error
        if self._base.scheme not in ("http", "https") or not self._base.host:
            raise SiteError(f"{quoted(base)} is not an http or https URL")
        self._client = client
        self._deadline = deadline

    def path_of(self, link: str, directory: str = "schemas/") -> str | None:
        """The path on this site for a link that was found in `directory`, or None if it leads to another host."""
        try:
            url = self._base.join(directory).join(link)
        except (httpx.InvalidURL, ValueError):
            return None
        path = url.raw_path.decode()
        if self._is_here(url):
            return "/" + path.removeprefix(self._base.path).lstrip("/")
        return path if url.host == OFFICIAL_HOST else None

    async def text(self, path: str) -> str | None:
        """The document at a path, or None if the site says that there is none."""
        try:
            async with asyncio.timeout(self._deadline):
                body = await self._download(path)
            return None if body is None else body.decode("utf-8-sig")
        except TimeoutError as error:
            raise SiteError(f"{path} did not arrive within {self._deadline:g} s") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SiteError(f"{path} could not be downloaded: {quoted(str(error) or type(error).__name__)}") from error
        except UnicodeDecodeError as error:
            raise SiteError(f"{path} is not UTF-8 text") from error

    async def required_text(self, path: str) -> str:
        text = await self.text(path)
        if text is None:
            raise SiteError(f"{path} is not on the site")
        return text

    async def _download(self, path: str) -> bytearray | None:
        url = httpx.URL(f"{self._base}{path.lstrip('/')}")
        for _ in range(MAX_REDIRECTS + 1):
            async with self._client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response:
                if response.next_request is None:
                    return await _body(path, response)
                url = response.next_request.url
            if not self._is_here(url):
                raise SiteError(f"{path} redirects to {quoted(str(url))}; if the site has moved, give that as FROM")
        raise SiteError(f"{path} redirects more than {MAX_REDIRECTS} times")

    def _is_here(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc)


async def _body(path: str, response: httpx.Response) -> bytearray | None:
    if response.status_code in (404, 410):
        return None
    if response.status_code != 200:
        raise SiteError(f"{path} answered HTTP {response.status_code}")
    # httpx decompresses a whole chunk at once, so a few compressed bytes could fill the memory before we count them.
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise SiteError(f"{path} came compressed, which was not asked for")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BYTES:
            raise SiteError(f"{path} is larger than {MAX_BYTES:,} bytes")
    return body


def json_object(path: str, text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise SiteError(f"{path} is nested too deeply") from error
    except ValueError as error:
        raise SiteError(f"{path} is not JSON ({error}); it begins {quoted(text[:40])}") from error
    if not isinstance(document, dict):
        raise SiteError(f"{path} is not a JSON object")
    return document
