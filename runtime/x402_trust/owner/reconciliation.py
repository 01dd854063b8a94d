"""Checking the books against the chain:

    opening balance + deposits - our payments - our withdrawals - other transfers = closing balance

Every figure comes from the chain. The ledger only says which transfers are ours. The two balances are read apart from
the transfers, so an RPC that leaves a transfer out is noticed, and then there is no total.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from x402_trust.base.chains import EVM_ADDRESS, Chain, name_of
from x402_trust.base.money import dollars, usd
from x402_trust.core import Core
from x402_trust.errors import SettingsError
from x402_trust.methods.addresses import checksummed, spelling
from x402_trust.methods.evm import token_log
from x402_trust.methods.evm.token_log import Movement, patiently
from x402_trust.owner.coverage import require_the_owner
from x402_trust.owner.levels import wallets_in_view
from x402_trust.owner.statements import Period
from x402_trust.owner.wallets import chain_to_fund
from x402_trust.payment.method import RpcError
from x402_trust.records.owner import BookTotals, OtherTransfer, Reconciliation
from x402_trust.store import books
from x402_trust.store.database import Transaction

_DAY_MS = 86_400_000
_NONCES_AT_ONCE = 500

# Is called with the number of blocks that have been read, and the number of blocks in the period.
Progress = Callable[[int, int], object]


class _Incomplete(Exception):
    """The text says, in whole sentences, why there is no total and what to do."""


@dataclass
class _Tally:
    """What has been read so far. Amounts are in USDC units."""

    deposits: int = 0
    payments: int = 0
    withdrawals: int = 0
    others: list[OtherTransfer] = field(default_factory=list)
    other: int = 0
    hashes_filled: int = 0


async def reconcile(
    core: Core, since: int | None, until: int | None, progress: Progress = lambda *_: None
) -> list[Reconciliation]:
    """Reconcile this process's wallet, or without a wallet key each wallet in the ledger.

    Times are epoch milliseconds. The period starts by default a day before the wallet's first entry, and ends now.
    """
    require_the_owner(core, "reconcile the wallet")
    asked = Period.between(since, until)

    def period_of(db: Transaction, wallet: str) -> Period:
        by_default = min(books.first_entry_at(db, wallet), asked.until) - _DAY_MS
        return Period(by_default if since is None else since, asked.until)

    def read(db: Transaction) -> dict[str, Period]:
        wallets = wallets_in_view(db, core) + ([] if core.payer.address else books.wallets_with_withdrawals(db))
        return {wallet: period_of(db, wallet) for wallet in wallets if EVM_ADDRESS.fullmatch(wallet)}

    if not (periods := await core.database.read(read)):
        message = f"No wallet is set, and none has paid from this ledger ({core.database.place})."
        raise SettingsError("no_wallet", message, "Set the wallet key's file, or the ledger's place, and try again.")
    return [await _reconcile(core, wallet, period, progress) for wallet, period in periods.items()]


async def _reconcile(core: Core, wallet: str, period: Period, progress: Progress) -> Reconciliation:
    chain, tally = chain_to_fund(core.settings), _Tally()
    until = max(period.since, min(period.until, int(core.database.time() * 1000)))
    totals = problem = None
    try:
        totals = await _read(core, chain, wallet, period, tally, progress)
    except RpcError as error:
        problem = f"The RPC {error}. Try again, or set X402_BASE_RPC_URL to another node."
    except _Incomplete as incomplete:
        problem = str(incomplete)
    return Reconciliation(
        address=checksummed(wallet),
        network=chain.network,
        since=period.since,
        until=until,
        totals=totals,
        problem=problem,
        other_transfers=tally.others,
        hashes_filled=tally.hashes_filled,
        left_out=await _left_out(core, wallet, chain, period),
    )


async def _left_out(core: Core, wallet: str, chain: Chain, period: Period) -> list[str]:
    paid = await core.database.read(books.on_other_networks, wallet, chain.network, period.since, period.until)
    return [
        f"{name_of(network)} is left out: its balance and its transfers were not read. In this period the ledger has "
        f"{number} payment{'s' * (number != 1)} there, for {dollars(units)}."
        for network, (number, units) in ({network: (0, 0) for _, network in core.payer.other_wallets} | paid).items()
    ]


async def _read(core: Core, chain: Chain, wallet: str, period: Period, tally: _Tally, progress: Progress) -> BookTotals:
    rpc = core.rpc
    await patiently(lambda: rpc.confirm(chain))
    latest = await patiently(lambda: rpc.latest_block(chain))
    first, end = [await token_log.first_block_from(rpc, chain, moment / 1000, latest) for moment in period]
    # The closing balance is read first, while a node that keeps only recent balances still has it.
    closing = await _balance_before(core, chain, wallet, end)
    unread = first
    try:
        async for page in token_log.pages(rpc, chain, wallet, first, end - 1):
            tally.deposits += sum(each.amount for each in page.incoming)
            for start in range(0, len(page.outgoing), _NONCES_AT_ONCE):
                await _sort_out(core, chain, wallet, page.outgoing[start : start + _NONCES_AT_ONCE], tally)
            unread = page.last_block + 1
            progress(unread - first, end - first)
    except RpcError as error:
        raise _Incomplete(
            f"Blocks {unread} to {end - 1} were not read: the RPC {error}. "
            "Try again, or set X402_BASE_RPC_URL to a node that serves logs for the whole period."
        ) from None
    opening = await _balance_before(core, chain, wallet, first)
    if gap := opening + tally.deposits - tally.payments - tally.withdrawals - tally.other - closing:
        raise _Incomplete(
            f"The transfers that the RPC lists differ from its balances by {dollars(abs(gap))}. "
            "So it has left some out. Try again, or set X402_BASE_RPC_URL to another node."
        )
    return BookTotals(
        opening_usd=usd(opening),
        deposits_usd=usd(tally.deposits),
        payments_usd=usd(tally.payments),
        withdrawals_usd=usd(tally.withdrawals),
        other_usd=usd(tally.other),
        closing_usd=usd(closing),
    )


async def _balance_before(core: Core, chain: Chain, wallet: str, block: int) -> int:
    try:
        return await patiently(lambda: core.rpc.balance(chain, wallet, block - 1)) if block else 0
    except RpcError as error:
        raise _Incomplete(
            f"The balance at block {block - 1} was not read: the RPC {error}. "
            "Only an archive node keeps old balances. Set X402_BASE_RPC_URL to one, or choose a later period."
        ) from None


async def _sort_out(core: Core, chain: Chain, wallet: str, outgoing: list[Movement], tally: _Tally) -> None:
    """Count each transfer out as a payment, a withdrawal or neither, and tell the ledger what the chain has shown."""
    nonces = [each.nonce for each in outgoing if each.nonce]
    known = await core.database.read(books.with_nonces, wallet, chain.network, nonces) if nonces else {}
    news, others = [], []
    for each in outgoing:
        ours = known.get(each.nonce or "")
        # Someone else who has the wallet key could have used one of our nonces for a transfer of their own.
        if ours is None or spelling(ours.pay_to) != each.to or not ours.allows(each.amount):
            others.append(each)
            continue
        if ours.is_withdrawal:
            tally.withdrawals += each.amount
        else:
            tally.payments += each.amount
        if (ours.state, ours.tx_hash, ours.counted) != ("settled", each.transaction, each.amount):
            news.append((ours, each.transaction, each.amount))
    if news:
        await core.database.write(books.record_transactions, news)
        tally.hashes_filled += sum(ours.tx_hash != transaction for ours, transaction, _ in news)
    for each in others:
        at = await token_log.time_of(core.rpc, chain, each.block) * 1000
        tally.other += each.amount
        tally.others.append(
            OtherTransfer(at=at, to=checksummed(each.to), amount_usd=usd(each.amount), transaction=each.transaction)
        )
