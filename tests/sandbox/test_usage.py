"""The sellers that charge by usage, in the sandbox and in `x402_trust.testing`."""

from contextlib import closing

from x402_trust.testing import Sandbox


def test_they_take_a_charge_below_their_maximum():
    with closing(Sandbox()) as sandbox:
        chat = "https://llm.example.com/chat"
        sandbox.add_seller(chat, price_usd="0.04", charge_usd=lambda request: request.url.params["cost"])
        client = sandbox.client(fetch_schemes="exact,upto")

        paid = [client.fetch(url).payment for url in (f"{chat}?cost=0.003", "https://writer.example.com/v1/haiku")]

        assert [(each.amount, each.max_amount) for each in paid] == [(3000, 40_000), (1200, 10_000)]
        sandbox.assert_paid(chat, total_usd="0.003")
