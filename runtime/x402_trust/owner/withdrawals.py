"""Taking money out of the wallet. Only the owner can: no tool and no route of the server leads here.

A withdrawal is one EIP-3009 authorization, however it reaches the chain. Four rules keep it from being sent twice:

1. Its nonce and signature are on disk before they leave the process, and the token accepts a nonce only once.
2. A key names one withdrawal for ever.
3. While the outcome of one withdrawal is unknown, the wallet signs no other.
4. A withdrawal stays open until a caller has been given its outcome. Until then, the same request is a repeat of it.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal

from x402_trust.base import parsers, urls
from x402_trust.base.chains import NETWORKS, Chain
from x402_trust.base.money import dollars
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, PaymentRequiredError, ServiceError, SettingsError, read_argument
from x402_trust.methods import addresses
from x402_trust.methods.eip3009 import submitting
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm import token_log
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.owner.coverage import require_the_owner
from x402_trust.owner.wallets import chain_to_fund
from x402_trust.payment.ledger import Funds
from x402_trust.payment.method import MAX_VALIDITY_SECONDS, RpcError
from x402_trust.records.owner import WithdrawalRecord
from x402_trust.store import holds, payments, withdrawals
from x402_trust.store.database import Transaction
from x402_trust.store.withdrawals import Withdrawal

_POLL_SECONDS = 0.5
# For this long, a plan mentions the last withdrawal that went through.
_MENTION_SECONDS = 86_400
# A withdrawal expires 150 blocks after it was signed on Base, so we look for its transaction in this many.
_BLOCKS_TO_SEARCH = 500


@dataclass(frozen=True)
class Plan:
    """A withdrawal for a person to confirm. Pass `to`, `units`, `facilitator` and `key` on to `send`."""

    to: str
    units: int
    # How the money will travel, in plain sentences. It also names a recent withdrawal that went through.
    route: str
    # None if the wallet's ETH pays the network's fee.
    facilitator: str | None
    # A fresh random string, or for a repeat the key of the withdrawal that it repeats.
    key: str


async def plan(
    core: Core, to: object, usd: object | None, facilitator: object | None, last_seen: int | None = None
) -> Plan:
    """Check what a person typed, and sign nothing. A `usd` of None means all that is not promised to payments.

    `last_seen` is the id of the newest settled withdrawal at the time when their form was shown, or 0 if there was
    none. A withdrawal that has settled since then counts as open, so posting an old form again repeats it.
    """
    wallet, chain = _wallet(core)
    destination, named = _destination(to, wallet), _facilitator(facilitator)
    asked = None if usd is None else read_argument("The amount", parsers.exact_units, usd)
    async with _needing_the_chain():
        earlier = await _resolve_open(core, chain)
        stored = await core.database.read(withdrawals.listing, core.payer.wallet)
        settled = [each for each in stored if (each.state, each.network) == ("settled", chain.network)]
        earlier += [each for each in settled if last_seen is not None and each.id > last_seen]
        funds = await _funds(core, chain)
        free = await core.database.read(_free, core.payer.wallet, chain, funds)
        # After a withdrawal of everything nothing is free, so asking for everything again repeats it.
        repeated = next(
            (each for each in earlier if each.pay_to == destination and (each.amount == asked or not (asked or free))),
            None,
        )
        if repeated and repeated.state == "settled":
            told = f"This repeats {_described(repeated)}, which went through. Nothing more will be sent."
            return Plan(destination, repeated.amount, told, named, repeated.request_key)
        if not repeated:
            _check_new(earlier, destination, asked or free, free, funds)
        route, through = await _route(core, wallet, chain, named)
    if repeated:
        told = f"{route} This repeats {_described(repeated)} with the same signature, so the money can move only once."
        return Plan(destination, repeated.amount, told, through, repeated.request_key)
    if settled and settled[0].created_at / 1000 > core.database.time() - _MENTION_SECONDS:
        route += f" This is in addition to {_described(settled[0])}, which went through."
    return Plan(destination, asked or free, route, through, secrets.token_urlsafe(24))


async def send(
    core: Core, to: str, units: int, facilitator: str | None, key: str, *, keep_open: bool = False
) -> WithdrawalRecord:
    """Make the withdrawal that `key` names, and wait up to X402_TIMEOUT_MS for the chain to confirm it.

    Look at the record's `state`: only `settled` means that the money has moved. A refusal raises, and sends nothing.
    With `keep_open`, the caller must `close` the withdrawal once it has shown the outcome.
    """
    wallet, chain = _wallet(core)
    destination, named = _destination(to, wallet), _facilitator(facilitator)
    amount, key = read_argument("The amount", _positive, units), read_argument("The key", parsers.label, key)
    stored = await core.database.read(withdrawals.with_key, key)
    if stored is None:
        async with _needing_the_chain():
            if named is None:
                await _route(core, wallet, chain, None)
            stored = await _sign_and_store(core, wallet, chain, destination, amount, key)
    else:
        stored = await _resolve(core, stored)
    if (stored.wallet, stored.pay_to, stored.amount) != (core.payer.wallet, destination, amount):
        message = f"This key belongs to {_described(stored)}."
        raise ArgumentError("idempotency_key_reused", message, "Use a new key for a new withdrawal. Nothing was sent.")
    if stored.state == "unknown":
        stored = await _submit_and_confirm(core, wallet, stored, named)
    if not keep_open:
        await close(core, stored.record())
    return stored.record()


async def close(core: Core, shown: WithdrawalRecord) -> None:
    """The caller has seen this record. If it holds the outcome, the same request is from now on a new withdrawal."""
    if shown.state != "unknown":
        await core.database.write(withdrawals.close, shown.id)


async def listing(core: Core) -> list[WithdrawalRecord]:
    """The wallet's withdrawals, newest first. The chain is asked about any whose outcome is unknown."""
    stored = await core.database.read(withdrawals.listing, core.payer.wallet or None)
    return [(await _resolve(core, each)).record() for each in stored]


def _wallet(core: Core) -> tuple[Wallet, Chain]:
    require_the_owner(core, "withdraw money")
    if core.wallet is None:
        raise SettingsError(
            "no_wallet", "There is no wallet to withdraw from.", f"{core.settings._how_to_get_a_wallet}."
        )
    return core.wallet, chain_to_fund(core.settings)


def _destination(to: object, wallet: Wallet) -> str:
    address = read_argument("The address", addresses.checked, to)
    mistakes = {
        "0x" + "0" * 40: "the zero address, where money is lost for ever",
        wallet.address.lower(): "this wallet's own address",
        **{
            each.usdc.lower(): "the USDC token's own address, where money is lost for ever"
            for each in NETWORKS.values()
        },
    }
    if mistake := mistakes.get(address.lower()):
        hint = "Give the address of another wallet of yours. Nothing was sent."
        raise ArgumentError("invalid_arguments", f"{address} is {mistake}.", hint)
    return address


def _facilitator(given: object | None) -> str | None:
    def read(value: object) -> str:
        url = urls.parse(text := str(value).strip().partition("#")[0], credentials=True)
        if url.scheme != "https" and not urls.is_private(url):
            raise ValueError("must start with https://, unless it is on your own machine or network")
        return text

    return None if given is None or not str(given).strip() else read_argument("The facilitator's URL", read, given)


def _positive(units: object) -> int:
    if type(units) is not int or units <= 0:
        raise ValueError("must be a whole number of USDC units above 0")
    return units


async def _route(core: Core, wallet: Wallet, chain: Chain, facilitator: str | None) -> tuple[str, str | None]:
    """Choose the wallet's ETH if that can pay the fee, and else the facilitator. Returns a sentence, and the latter."""
    if core.sandbox:
        from x402_trust.sandbox.service import FACILITATOR_URL

        return "The sandbox's facilitator moves the play money.", FACILITATOR_URL
    instead = f"Send a few cents of ETH on {chain.name} to {wallet.address}, or name"
    if not wallet.can_sign_transactions:
        lack = "This wallet cannot sign a transaction, which takes eth-account and a signer with `sign_transaction`."
        instead = "Name"
    elif not (eth := await core.rpc.eth_balance(chain, wallet.address)):
        lack = "The wallet has no ETH to pay the network's fee."
    elif (fee := (await submitting.current_fee(core.rpc, chain)).at_most) > submitting.MAX_FEE:
        lack, instead = f"The network's fee may be {_eth(fee)}, which is unusually high.", "Try again later, or name"
    elif eth < fee:
        lack = f"The wallet has {_eth(eth)}, and the network's fee may be {_eth(fee)}."
    else:
        return f"The wallet's ETH pays the network's fee on {chain.name}, which is under {_eth(fee)} now.", None
    if facilitator is None:
        hint = f"{instead} an x402 facilitator that will pay the fee (--facilitator URL). Nothing was sent."
        raise PaymentRequiredError("no_gas", lack, hint)
    # The rest of the URL may hold an API key.
    origin = urls.origin(urls.parse(facilitator, credentials=True))
    return f"The facilitator at {origin} submits the transfer on {chain.name}, and pays the network's fee.", facilitator


async def _funds(core: Core, chain: Chain) -> Funds:
    wallet = core.payer.wallet
    await core.payer.reconciler.free_room(wallet, in_flight=True)
    exposure = await core.database.read(payments.exposure, wallet, chain.network, int(core.database.time()))
    return Funds(core.payer.address, await core.rpc.balance(chain, wallet), exposure)


def _free(db: Transaction, wallet: str, chain: Chain, funds: Funds) -> int:
    """The part of the balance that no payment, no purchase in progress and no other withdrawal has a claim on."""
    held = sum(hold.on(chain.network) for (holder, _), hold in holds.in_force(db).items() if holder == wallet)
    promised = sum(table.promised(db, wallet, chain.network, funds.exposure) for table in (payments, withdrawals))
    return int(max(0, funds.balance - held - promised))


def _check_new(earlier: list[Withdrawal], to: str, amount: int, free: int, funds: Funds) -> None:
    """Raise unless the wallet may sign a new withdrawal. `earlier` are its open ones."""
    for each in earlier:
        if each.state == "unknown":
            raise PaymentRequiredError(
                "withdrawal_pending",
                f"The outcome of {_described(each)} is not known yet.",
                f"Repeat it with the same address and amount, or wait until it expires at {_time(each.valid_before)}.",
            )
        if (each.pay_to, each.amount) == (to, amount):
            message = f"This would be the same as {_described(each)}, which went through."
            raise PaymentRequiredError("withdrawal_pending", message, "Nothing more was sent. Start again to see it.")
    if not 0 < amount <= free:
        promised = funds.balance - free
        rest = f", of which {dollars(promised)} is promised to payments in flight" if promised else ""
        hint = f"Withdraw {dollars(free)} or less." if free else "There is nothing to withdraw now."
        raise PaymentRequiredError("insufficient_balance", f"The balance is {dollars(funds.balance)}{rest}.", hint)


async def _sign_and_store(core: Core, wallet: Wallet, chain: Chain, to: str, amount: int, key: str) -> Withdrawal:
    """Returns the withdrawal with this key. If another call has stored it first, our own signature is thrown away."""
    await _resolve_open(core, chain)
    funds, block = await _funds(core, chain), await core.rpc.latest_block(chain)

    def check(db: Transaction) -> Withdrawal | None:
        if not (stored := withdrawals.with_key(db, key)):
            earlier = withdrawals.still_open(db, core.payer.wallet, chain.network)
            _check_new(earlier, to, amount, _free(db, core.payer.wallet, chain, funds), funds)
        return stored

    if stored := await core.database.read(check):
        return stored
    valid_before = max(int(core.database.time()), block.timestamp) + MAX_VALIDITY_SECONDS
    transfer = Transfer(chain, wallet.address, to, amount, valid_before, f"0x{secrets.token_hex(32)}")
    new = Withdrawal(
        request_key=key,
        actor=core.actor,
        wallet=core.payer.wallet,
        network=chain.network,
        pay_to=to,
        amount=amount,
        nonce=transfer.nonce,
        valid_before=valid_before,
        signature=(await wallet.sign(transfer)).hex(),
        first_block=block.number,
    )
    return await core.database.write(lambda db: check(db) or withdrawals.insert(db, new))


async def _submit_and_confirm(core: Core, wallet: Wallet, stored: Withdrawal, facilitator: str | None) -> Withdrawal:
    """Of several calls at the same time, one submits the withdrawal, and the others only wait for the chain."""
    seconds = core.settings.timeout_ms / 1000
    if not await core.database.write(withdrawals.start_sending, stored.id, 3 * seconds):
        return await _wait(core, stored, seconds)
    transfer = Transfer(
        NETWORKS[stored.network], wallet.address, stored.pay_to, stored.amount, stored.valid_before, stored.nonce
    )
    signature, failure = bytes.fromhex(stored.signature), None
    try:
        if facilitator is None:
            failure = await submitting.with_eth(core.rpc, wallet, transfer, signature)
        else:
            failure = await submitting.through_facilitator(core.transport, facilitator, transfer, signature, seconds)
        await _wait(core, stored, 0 if failure and not failure.may_arrive else seconds)
    finally:
        problem = failure.problem if failure else "The transfer was submitted, and the chain has not shown it."
        await core.database.write(withdrawals.stop_sending, stored.id, problem)
    return await core.database.read(withdrawals.get, stored.id)


async def _wait(core: Core, stored: Withdrawal, seconds: float) -> Withdrawal:
    give_up = time.monotonic() + seconds
    while (stored := await _resolve(core, stored)).state == "unknown" and time.monotonic() < give_up:
        await asyncio.sleep(_POLL_SECONDS)
    return stored


async def _resolve_open(core: Core, chain: Chain) -> list[Withdrawal]:
    earlier = await core.database.read(withdrawals.still_open, core.payer.wallet, chain.network)
    resolved = [await _resolve(core, each) for each in earlier]
    return [each for each in resolved if each.state != "void"]


async def _resolve(core: Core, stored: Withdrawal) -> Withdrawal:
    """Record what the chain proves about a withdrawal. If it cannot be asked, the outcome stays unknown."""
    if stored.state != "unknown":
        return stored
    chain = NETWORKS[stored.network]
    with suppress(RpcError):
        await core.rpc.confirm(chain)
        block = await core.rpc.latest_block(chain)
        # Read the state at the very block whose time is compared. Two requests for "latest" may reach two nodes.
        if await core.rpc.is_used(chain, stored.wallet, stored.nonce, block):
            transaction = await _transaction_of(core, stored, block.number)
            await core.database.write(withdrawals.record_proof, stored.id, "settled", transaction)
        elif block.timestamp > stored.valid_before:
            await core.database.write(withdrawals.record_proof, stored.id, "void", None)
    return await core.database.read(withdrawals.get, stored.id)


async def _transaction_of(core: Core, stored: Withdrawal, latest: int) -> str | None:
    """Find the transaction in the chain's log. If the RPC does not serve that now, `reconcile` fills it in later."""
    first, last = stored.first_block, min(latest, stored.first_block + _BLOCKS_TO_SEARCH)
    with suppress(RpcError, TimeoutError):
        async with asyncio.timeout(core.settings.timeout_ms / 1000):
            async for page in token_log.pages(core.rpc, NETWORKS[stored.network], stored.wallet, first, last):
                if found := next((each for each in page.outgoing if each.nonce == stored.nonce), None):
                    return found.transaction
    return None


@asynccontextmanager
async def _needing_the_chain() -> AsyncIterator[None]:
    try:
        yield
    except RpcError as error:
        hint = "Nothing was sent. Try again, or set X402_BASE_RPC_URL to another node."
        raise ServiceError("rpc_failed", f"A withdrawal needs the chain, and the RPC {error}.", hint) from None


def _described(stored: Withdrawal) -> str:
    return f"withdrawal {stored.id} ({dollars(stored.amount)} to {stored.pay_to}, {_time(stored.created_at // 1000)})"


def _time(epoch_seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(epoch_seconds))


def _eth(wei: int) -> str:
    return f"{Decimal(f'{wei / 10**18:.3g}'):f} ETH"
