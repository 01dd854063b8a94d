"""A method and a cap that the product has never heard of, added through its interfaces alone."""

import secrets
from dataclasses import dataclass, replace

import pytest

from tests.proof import simulation as simulations
from tests.proof.simulation import Fate, Simulation, simulating
from tests.proof.steps import FAULTS, Scenario, play, steps_of
from tests.proof.witness import Caps, Purchase
from tests.proof.world import PRICES, SHOP
from x402_trust.base.chains import BASE
from x402_trust.caps.cap import Cap, Meter
from x402_trust.caps.catalogue import CAPS
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.registry import METHODS
from x402_trust.payment import wire
from x402_trust.payment.method import Authorization, Offer, Prepared, Proof, Signed, Skip
from x402_trust.sandbox.chain import Rejected, Token
from x402_trust.sandbox.market import Market
from x402_trust.store.sqlite import SqliteDatabase

NETWORK = "play:MixedCase"
WEEK_MS = 7 * 86_400_000
# Only the made-up cap can stop a second purchase.
ROOMY = (("fetch_trusted", "shop.example.com"), ("max_total_usd", 9), ("max_daily_usd", 9), ("fetch_host_daily_usd", 9))
SCENARIOS = {
    "a purchase": Scenario(Purchase("goods", "fetch", SHOP), PRICES[SHOP], settings=ROOMY),
    "sent again": Scenario(Purchase("key", "fetch", SHOP, keyed=True), PRICES[SHOP], resent=True, settings=ROOMY),
}


def world():
    return simulations._running.world


class Voucher:
    """A serial number that can be cashed once within two minutes. Its addresses are case-sensitive."""

    name = scheme = "voucher"
    networks, payer, rpc_setting = (NETWORK,), "TheBuyer", "nothing"
    # What the chain shows of the amount, as a share.
    taken = 1

    def __init__(self, _parts):
        pass

    def spelling(self, address):
        return address

    def read_offer(self, accepted, quote):
        if accepted.get("scheme") != self.scheme:
            return Skip("is no voucher", is_foreign=True)
        terms = {"network": NETWORK, "asset": "USDC", "amount": accepted["price"], "pay_to": accepted["to"]}
        return Offer(method=self, **terms, timeout_seconds=120, accepted=accepted, quote=quote)

    async def prepare(self, offer, clocks):
        terms = {name: getattr(offer, name) for name in ("network", "pay_to", "amount")}
        own = {"reference": secrets.token_urlsafe(), "expires_at": clocks.earliest + 120}
        return Prepared(Authorization(method=self.name, payer=self.payer, **terms, **own), offer)

    async def sign(self, prepared):
        terms, offer = prepared
        payload = {"serial": terms.reference, "until": terms.expires_at}
        return Signed("a seal", wire.payment_header(payload, offer.accepted, offer.quote))

    def send_until(self, terms):
        return terms.expires_at - 1

    def is_allowed(self, terms):
        return True

    def header_for_repeat(self, header, offer, *, was_refused):
        return header

    def read_receipt(self, reply, standard):
        return standard

    async def balance(self, network):
        return world().books.balance

    async def is_visible(self, terms):
        return terms.reference in world().books.used_at

    async def proofs(self, network, payments):
        for terms in payments:
            if await self.is_visible(terms):
                yield Proof(terms, int(terms.amount * self.taken))
            elif world().true_time() > terms.expires_at:
                yield Proof(terms, None)


@dataclass(frozen=True)
class ThisWeek:
    def start(self, now_ms):
        return now_ms - now_ms % WEEK_MS


WEEKLY = Cap(
    meter=Meter("host", ThisWeek()),
    limit=lambda *_: PRICES[SHOP],
    name="This week at {name}",
    set_by="this test",
    reason="weekly_cap",
    message="{used} of {limit} has gone to {name} this week.",
    hint="Wait.",
)


@pytest.fixture(autouse=True)
def _made_up(monkeypatch):
    """The product gets the method and the cap in its two lists. The invented sellers take only vouchers."""

    def quote(_market, stall):
        return {
            "accepts": [{"scheme": "voucher", "network": NETWORK, "to": "TheSeller", "price": stall.endpoint.price}]
        }

    def cash(token, header, quote):
        voucher = header and wire.decode_header(header)["payload"]
        if not voucher or voucher["serial"] in world().books.used_at or voucher["until"] <= token.now():
            raise Rejected("voucher_already_used" if voucher else "payment_required")
        price = quote["accepts"][0]["price"]
        return {
            "success": True,
            "transaction": token.settle(Transfer(BASE, "", "TheSeller", price, 0, voucher["serial"])),
        }

    monkeypatch.setattr(Market, "quote", quote)
    monkeypatch.setattr(Token, "collect", cash)
    METHODS.append(Voucher)
    CAPS.append(WEEKLY)
    with simulating():
        yield
    METHODS.remove(Voucher)
    CAPS.remove(WEEKLY)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_invariants_hold_after_a_fault_at_any_step(name, fault, tmp_path):
    steps = steps_of(SCENARIOS[name], tmp_path / "counting")
    assert {"send payment", "receive 200 to payment", "committed save", "hand over"} <= set(steps)
    for number, step in enumerate(steps):
        violations, story = play(SCENARIOS[name], tmp_path / str(number), number, fault)
        assert not violations, f"step {number}, {step}\n{story}"
        assert "another gets weekly_cap" in story, story


class _LosesTheAnswer(Fate):
    def reply(self, world, request, signed):
        reply = world.serve(request)
        return (502, {}, b"") if signed else reply


def test_a_payment_counts_for_what_the_chain_shows_and_keeps_its_spelling(tmp_path, monkeypatch):
    monkeypatch.setattr(Voucher, "taken", 0.25)
    caps, purchase = Caps(*[10**6] * 5), SCENARIOS["a purchase"].purchase
    simulation = Simulation(caps, _LosesTheAnswer(), lambda: SqliteDatabase(tmp_path / "state"), **dict(ROOMY))
    process = simulation.start()

    lost = simulation.run(process.call(purchase)).payment
    refused = simulation.run(process.call(replace(purchase, subject=f"{SHOP}?more")))
    simulation.close()

    assert (lost.network, lost.payer, lost.pay_to) == (NETWORK, "TheBuyer", "TheSeller")
    when = "That cap has room for it from 2027-01-21 00:00 UTC."
    assert refused.message == f"$0.005 of $0.02 has gone to shop.example.com this week. {when}"
