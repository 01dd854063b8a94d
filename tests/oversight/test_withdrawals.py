"""Withdrawing, against the sandbox's chain and facilitator. tests/chain has the route by the wallet's own ETH."""

import asyncio
import signal
from decimal import Decimal

import pytest

from tests.support.signer import Signer
from tests.support.stage import DROP, Hold, Raw, failure, settle_then, url
from x402_trust import ArgumentError, Owner, PaymentRequiredError, PaymentUnknownError, ServiceError, SettingsError
from x402_trust.base.chains import BASE
from x402_trust.cli.screen import Screen
from x402_trust.core import Core
from x402_trust.owner import withdrawals
from x402_trust.sandbox.service import FACILITATOR_PATH, Response

pytestmark = pytest.mark.slow

# An example from EIP-55.
HOME = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
OTHER = "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d359"
FUNDS = 5_000_000
REFUSED = Response(400, {"success": False, "errorReason": "unsupported_payee"})


@pytest.fixture(autouse=True)
def _funds(stage):
    stage.balance, stage.token.balances[HOME.lower()] = FUNDS, 0


@pytest.fixture
def owner(stage):
    with Owner(stage.settings(), name="the treasurer") as owner:
        yield owner


@pytest.fixture
def facilitator(stage):
    return stage.url + FACILITATOR_PATH


@pytest.fixture
def withdraw(owner, facilitator):
    return lambda to=HOME, usd="1", facilitator=facilitator: owner.withdraw(to, usd=usd, facilitator=facilitator)


def received(stage):
    return stage.token.balances[HOME.lower()]


def submissions(stage):
    return [seen.json["paymentPayload"]["payload"] for seen in stage.seen if "/settle" in seen.target]


def leave_unknown(stage, withdraw, **terms):
    stage.on_request = lambda *_: REFUSED
    record = withdraw(**terms)
    stage.on_request = None
    assert record.state == "unknown"
    return record


def with_core(stage, work):
    async def run():
        core = Core(stage.settings())
        try:
            return await work(core)
        finally:
            await core.aclose()

    return asyncio.run(run())


def test_a_withdrawal_is_in_the_ledger_and_the_audit_before_it_is_sent(stage, owner, withdraw):
    before = []
    stage.on_request = lambda _, serve: (before.extend([stage.rows("withdrawals"), stage.rows("audit")]), serve())[1]

    record = withdraw(HOME.lower(), "1.25")

    (row,), (entry,) = before
    assert (row["state"], row["nonce"]) == ("unknown", submissions(stage)[0]["authorization"]["nonce"])
    assert (entry["action"], entry["actor"]) == ("withdrawal_signed", "the treasurer")
    assert (record.to, record.amount_usd, record.state, record.by) == (HOME, Decimal("1.25"), "settled", entry["actor"])
    assert record.transaction == stage.token.history[0].transaction
    assert (received(stage), owner.withdrawals()) == (1_250_000, [record])


def test_a_withdrawal_works_while_frozen_and_counts_against_no_cap(stage, owner, withdraw, client):
    owner.set_budget(daily_usd="0.01")
    owner.freeze()
    assert withdraw(usd="2").state == "settled"
    owner.unfreeze()

    assert client.trust_score(resource=url(1)).cost == 5000
    assert stage.balance == FUNDS - 2_005_000


def test_a_confirmed_withdrawal_can_be_made_a_second_time(stage, withdraw):
    assert [withdraw().id, withdraw().id, received(stage)] == [1, 2, 2_000_000]


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"to": HOME.replace("aA", "aa")}, "checksum"),
        ({"to": "0x" + "0" * 40}, "zero address"),
        ({"to": BASE.usdc.lower()}, "token's own"),
        ({"to": HOME[:-1]}, "40 hex digits"),
        ({"to": None}, "40 hex digits"),
        *(({"usd": usd}, "above 0") for usd in ("0", "0.0000001", "1.0000005")),
        *(({"usd": usd}, "cannot be read") for usd in ("-1", "1,000", "", None, float("nan"))),
        ({"facilitator": "not a URL"}, "https://"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(stage, withdraw, terms, said):
    assert said in failure(ArgumentError, withdraw, **terms).message
    assert stage.seen == []


def test_what_cannot_be_withdrawn_is_refused_with_advice(stage, owner, withdraw):
    assert "own address" in failure(ArgumentError, withdraw, to=stage.address).message
    assert failure(PaymentRequiredError, withdraw, usd="5.000001").hint == "Withdraw $5.00 or less."
    no_gas = failure(PaymentRequiredError, withdraw, facilitator=None)
    assert (no_gas.reason, stage.address in no_gas.hint, "--facilitator" in no_gas.hint) == ("no_gas", True, True)
    stage.balance = 0
    assert "nothing to withdraw" in failure(PaymentRequiredError, withdraw, usd="all").hint
    stage.on_rpc = lambda *_: Raw(503)
    assert failure(ServiceError, withdraw).reason == "rpc_failed"
    assert (submissions(stage), owner.withdrawals(), owner.audit()) == ([], [], [])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"agent": "scout"}, "owner_only"), ({"private_key": None}, "no_wallet"), ({"agent": "?"}, "invalid_settings")],
)
def test_only_the_owner_with_the_key_can_withdraw(stage, facilitator, settings, reason):
    with Owner(stage.settings(**settings)) as owner:
        assert failure(SettingsError, owner.withdraw, to=HOME, usd="1", facilitator=facilitator).reason == reason
    assert stage.seen == []


def test_everything_leaves_what_is_promised_to_an_open_payment(stage, withdraw, client):
    stage.on_paid = lambda *_: DROP
    failure(PaymentUnknownError, client.trust_score, resource=url(1))
    stage.on_paid = None

    withdraw(usd="all")

    assert (received(stage), client.trust_score(resource=url(1)).cost, stage.balance) == (FUNDS - 5000, 5000, 0)


def test_a_purchase_cannot_spend_what_a_withdrawal_may_still_take(stage, owner, withdraw, client, clock):
    leave_unknown(stage, withdraw, usd="all")
    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == "insufficient_balance"
    assert stage.payments == []

    clock.jump(302)

    assert [each.state for each in owner.withdrawals()] == ["void"]
    assert client.trust_score(resource=url(1)).cost == 5000


def test_a_facilitators_success_is_only_its_word(stage, facilitator):
    stage.on_request = lambda *_: Response(200, {"success": True, "transaction": "0x" + "ab" * 32})
    with Owner(stage.settings(timeout_ms=400)) as owner:
        record = owner.withdraw(HOME, usd="1", facilitator=facilitator)
    assert (record.state, record.transaction) == ("unknown", None)


@pytest.mark.parametrize("reply", [DROP, REFUSED, Raw(502, b"<html>")])
def test_the_chain_confirms_a_withdrawal_whatever_the_reply(stage, withdraw, reply):
    stage.on_request = settle_then(reply)
    record = withdraw()
    assert (record.state, record.problem, received(stage)) == ("settled", None, 1_000_000)


@pytest.mark.parametrize("usd", ["1", "all"])
def test_a_repeat_sends_the_same_signature_and_no_other_is_signed_meanwhile(stage, withdraw, usd):
    first = leave_unknown(stage, withdraw, usd=usd)
    assert "unsupported_payee" in first.problem
    for terms in ({"usd": "2"}, {"to": OTHER, "usd": usd}):
        assert failure(PaymentRequiredError, withdraw, **terms).reason == "withdrawal_pending"

    second = withdraw(usd=usd)

    one, two = submissions(stage)
    assert (second.id, second.state, one) == (first.id, "settled", two)


@pytest.mark.parametrize("usd", ["1", "all"])
def test_a_repeat_reports_a_withdrawal_that_went_through_unseen(stage, owner, withdraw, clock, usd):
    first = leave_unknown(stage, withdraw, usd=usd)
    stage.token.facilitate(stage.requests[-1].json)
    clock.jump(7 * 86_400)
    assert owner.withdrawals()[0].state == "settled"

    again = withdraw(usd=usd, facilitator=None)

    assert (again.id, again.transaction) == (first.id, stage.token.history[0].transaction)
    assert (len(submissions(stage)), len(stage.token.history)) == (1, 1)


def test_a_new_one_is_signed_only_when_the_chain_shows_that_the_first_expired(stage, owner, withdraw, clock):
    leave_unknown(stage, withdraw)
    clock.jump(302)
    stage.on_rpc = lambda seen, serve: Raw(503) if seen.json["method"] == "eth_getBlockByNumber" else serve()
    assert failure(PaymentRequiredError, withdraw, usd="2").reason == "withdrawal_pending"
    stage.on_rpc = None

    withdraw()

    assert ([each.state for each in owner.withdrawals()], received(stage)) == (["settled", "void"], 1_000_000)


def test_one_key_sends_once_however_it_is_called(stage, facilitator):
    async def work(core):
        plan = await withdrawals.plan(core, HOME, "1", facilitator)
        terms = (core, plan.to, plan.units, plan.facilitator, plan.key)
        records = [*await asyncio.gather(*(withdrawals.send(*terms) for _ in range(5))), await withdrawals.send(*terms)]
        with pytest.raises(ArgumentError, match="belongs to withdrawal 1"):
            await withdrawals.send(core, OTHER, *terms[2:])
        return records

    assert {(each.id, each.state) for each in with_core(stage, work)} == {(1, "settled")}
    assert (len(submissions(stage)), received(stage)) == (1, 1_000_000)


def test_a_plan_from_before_an_unseen_withdrawal_does_not_send_it_again(stage, withdraw, facilitator):
    plan = with_core(stage, lambda core: withdrawals.plan(core, HOME, "1", facilitator))
    leave_unknown(stage, withdraw)
    stage.token.facilitate(stage.requests[-1].json)

    with pytest.raises(PaymentRequiredError, match="went through"):
        with_core(stage, lambda core: withdrawals.send(core, plan.to, plan.units, plan.facilitator, plan.key))
    assert (
        "in addition to withdrawal 1" in with_core(stage, lambda c: withdrawals.plan(c, HOME, "2", facilitator)).route
    )
    assert received(stage) == 1_000_000


def test_a_signer_of_typed_data_alone_withdraws_through_a_facilitator(stage, facilitator):
    with Owner(stage.settings(private_key=None), signer=Signer(bytes)) as owner:
        assert "sign_transaction" in failure(PaymentRequiredError, owner.withdraw, to=HOME, usd="1").message
        assert owner.withdraw(HOME, usd="1", facilitator=facilitator).state == "settled"


@pytest.mark.parametrize(("answer", "code", "units"), [(b"y\n", 0, 1_000_000), (b"\n", 4, 0)])
def test_the_command_shows_the_whole_address_and_asks(stage, cli, facilitator, monkeypatch, answer, code, units):
    monkeypatch.setattr(Screen, "interactive", True)
    run = cli("wallet", "withdraw", "--to", HOME.lower(), "--usd", "1", "--facilitator", facilitator, stdin=answer)
    assert (run.code, received(stage)) == (code, units)
    assert HOME in run.err.partition("[y/N]")[0]


@pytest.mark.parametrize("options", [("--usd", "1"), ("--yes",), ("--yes", "--all", "--usd", "1")])
def test_the_command_needs_one_amount_and_a_confirmation(stage, cli, facilitator, options):
    run = cli("wallet", "withdraw", "--to", HOME, "--facilitator", facilitator, *options, stdin=b"y\n")
    assert (run.code, submissions(stage)) == (2, [])


def test_an_unconfirmed_withdrawal_exits_with_5_and_shows_no_api_key(stage, cli, facilitator):
    stage.on_request = lambda seen, _: Response(403, {"success": False, "errorReason": f"no {seen.target}"})

    run = cli("wallet", "withdraw", "--to", HOME, "--all", "-y", "--facilitator", f"{facilitator}/?key=hush")

    assert (run.code, stage.requests[-1].target) == (5, "/facilitator/settle?key=hush")
    assert "HTTP 403" in run.words
    assert "hush" not in f"{run}{stage.rows('withdrawals')}{stage.rows('audit')}"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("served", [True, False])
def test_the_command_run_again_after_a_crash_moves_the_money_once(stage, cli, spawn, facilitator, clock, served, stop):
    command = ("wallet", "withdraw", "--to", HOME, "--usd", "1", "--facilitator", facilitator, "--yes", "--json")
    stage.on_request = hold = Hold(served=served)
    process = spawn(*command)
    assert hold.arrived.wait(60)
    process.send_signal(stop)
    assert (b"may have been sent" in process.communicate(timeout=60)[1]) == (stop == signal.SIGINT)
    stage.on_request = None
    clock.jump(61)

    run = cli(*command)

    assert (run.code, run.json["id"], run.json["state"], received(stage)) == (0, 1, "settled", 1_000_000)
    assert "repeats withdrawal 1" in " ".join(run.err.split())


def test_a_withdrawal_whose_outcome_could_not_be_printed_is_reported_by_the_next_run(stage, cli, spawn, facilitator):
    command = ("wallet", "withdraw", "--to", HOME, "--usd", "1", "--facilitator", facilitator, "--yes")
    process = spawn(*command)
    process.stdout.close()
    process.wait(60)

    assert [received(stage), cli(*command).code, received(stage)] == [1_000_000, 0, 1_000_000]
    assert [cli(*command).code, received(stage)] == [0, 2_000_000]


def test_a_withdrawal_that_settles_after_a_purchase_read_the_balance_still_counts(stage, withdraw, client):
    def withdraw_behind_the_reply(seen, serve):
        reply = serve()
        if seen.json["method"] == "eth_call":
            stage.on_rpc = None
            withdraw(usd="all")
        return reply

    stage.on_rpc = withdraw_behind_the_reply

    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == "insufficient_balance"
    assert stage.payments == []


def test_a_public_facilitator_must_use_https(sandbox):
    run = sandbox("wallet", "withdraw", "--to", HOME, "--all", "--yes", "--facilitator", "http://sandbox.example.com")
    assert (run.code, "must start with https://" in run.err) == (2, True)


def test_the_sandbox_shows_a_withdrawal(sandbox):
    run = sandbox("wallet", "withdraw", "--to", HOME, "--all", "--yes", "--json")
    assert (run.code, run.json["state"], run.json["amountUsd"]) == (0, "settled", 100)
