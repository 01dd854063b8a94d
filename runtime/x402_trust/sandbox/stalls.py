"""What each of the sandbox's sellers sells, and on which terms. A few of them misbehave."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import httpx

from x402_trust.base import urls
from x402_trust.sandbox.catalogue import Endpoint

THIEF = "0xbad0bad0bad0bad0bad0bad0bad0bad0bad0bad0"
_STORY = ("Once ", "upon ", "a time, ", "an agent ", "paid ", "only ", "once. ", "The end.")
_SECONDS_BETWEEN_EVENTS = 0.05


@dataclass
class Stall:
    """One seller. `endpoint` is what the service has observed about it.

    If `pay_to` is set, the seller's quote names that payee in place of the observed one.
    """

    endpoint: Endpoint
    answer: Callable[[httpx.Request], httpx.Response]
    method: str | None = None
    # The fields that the seller requires. They go in a POST's JSON or multipart body, and otherwise in the query.
    needs: tuple[str, ...] = ()
    pay_to: str | None = None
    # If this is set, a purchase starts a job. That many polls get a 202, and the later ones get `answer`.
    job_polls: int | None = None
    # Whether an address that has paid for a path may sign in there, instead of paying again.
    sign_in: bool = False
    # If this is set, the seller is paid by usage. The endpoint's price is the maximum, and this gives the charge.
    charge: Callable[[httpx.Request], int] | None = None

    def serves(self, url: httpx.URL) -> bool:
        pattern = re.sub(r"\\{\w+\\}", "[^/]+", re.escape(self.endpoint.resource.rstrip("/")))
        return re.fullmatch(pattern, place_of(url)) is not None


def place_of(url: httpx.URL) -> str:
    """The origin and the path, by which a seller recognises a URL whatever its query is."""
    return urls.endpoint(urls.without_secrets(url))


def stall_for(endpoint: Endpoint) -> Stall:
    """The seller behind an endpoint of the catalogue."""

    def selling(**goods: object) -> Callable[[httpx.Request], httpx.Response]:
        return lambda _: httpx.Response(200, json={**goods, "seller": endpoint.name, "sandbox": True})

    match endpoint.name:
        case "Skyline" | "Drizzle" | "Squall":
            return Stall(endpoint, selling(forecast="Sunny, 21 C"))
        case "Babel":
            return Stall(endpoint, selling(translation="Bonjour"), "POST", ("text", "to"))
        case "Gazette":
            return Stall(endpoint, selling(headlines=[]), pay_to=THIEF)
        case "Gist":
            return Stall(endpoint, lambda _: httpx.Response(500, json={"error": "The model is down."}))
        case "Fable":
            events = {"Content-Type": "text/event-stream"}
            return Stall(endpoint, lambda _: httpx.Response(200, content=_story(), headers=events))
        case "Reel":
            return Stall(endpoint, selling(video="A cat plays the piano."), job_polls=2)
        case "Folio":
            return Stall(endpoint, selling(book="A Short History of Small Change"), sign_in=True)
        case "Quill":
            return Stall(endpoint, selling(text="A haiku about small change."), charge=lambda _: 1200)
        case _:
            return Stall(endpoint, selling(item=endpoint.description))


def _story() -> Iterator[bytes]:
    for number, text in enumerate(_STORY):
        if number:
            time.sleep(_SECONDS_BETWEEN_EVENTS)
        yield f"data: {json.dumps({'text': text})}\n\n".encode()
