"""A job that one of the sandbox's sellers runs after a purchase, and that the buyer polls for the goods."""

import itertools
import secrets
from dataclasses import replace

import httpx

from x402_trust.base import urls
from x402_trust.payment.wire import PAYMENT_HEADER, decode_header
from x402_trust.sandbox.stalls import Stall


class Job:
    def __init__(self, seller: Stall, purchase: httpx.Request) -> None:
        self.seller = seller
        self.url = f"{urls.origin(purchase.url)}/jobs/{secrets.token_hex(8)}"
        # The job's URL is a stall of its own. It asks the full price, needs no input, and offers sign-in.
        self.stall = Stall(replace(seller.endpoint, resource=self.url), self._poll, pay_to=seller.pay_to, sign_in=True)
        self._purchase = purchase
        self._payments: list[object] = []
        self._polls = itertools.count()

    def remember_payment(self, paid: httpx.Request) -> None:
        self._payments.append(_signed_part(paid))

    def has_its_payment(self, request: httpx.Request) -> bool:
        """Whether the request carries an authorization that was already charged for this job."""
        return _signed_part(request) in self._payments

    def pending(self) -> httpx.Response:
        return httpx.Response(202, json={"status": "pending"}, headers={"Location": self.url, "Retry-After": "1"})

    def _poll(self, _: httpx.Request) -> httpx.Response:
        if next(self._polls) < (self.seller.job_polls or 0):
            return self.pending()
        return self.seller.answer(self._purchase)


def _signed_part(request: httpx.Request) -> object:
    """The authorization and its signature. The rest of the header changes when a buyer answers a newer quote."""
    return (decode_header(request.headers.get(PAYMENT_HEADER, "")) or {}).get("payload")
