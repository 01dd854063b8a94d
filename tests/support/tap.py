"""A seller whose stream flows only as the test lets it."""

import queue

import httpx

EVENTS = {"Content-Type": "text/event-stream"}
PIECES = [b"data: %d\n\n" % number for number in range(9)]
WHOLE = b"".join(PIECES)
_END, _CUT = object(), object()


class Tap:
    """Give it to a Stall as its `answer`. Each answer takes what was poured, up to the next `end` or `cut`."""

    def __init__(self, headers=EVENTS):
        self.headers = headers
        self._waiting = queue.SimpleQueue()

    def __call__(self, _request):
        return httpx.Response(200, content=self._flow(), headers=self.headers)

    def pour(self, *pieces):
        for piece in pieces:
            self._waiting.put(piece)

    def end(self, *pieces):
        self.pour(*pieces, _END)

    def cut(self, *pieces):
        self.pour(*pieces, _CUT)

    def _flow(self):
        while (piece := self._waiting.get(timeout=30)) is not _END:
            if piece is _CUT:
                raise ConnectionError
            yield piece


def bought(client):
    """The saved answers of sellers, oldest first."""
    return [answer for answer in reversed(client.saved(limit=100)) if answer.tool == "x402_fetch"]


def signatures(stage):
    """The number of different payments that have reached a seller."""
    return len({seen.payment["payload"]["authorization"]["nonce"] for seen in stage.at_sellers if seen.payment})
