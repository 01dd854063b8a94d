"""Building, signing and reading the one kind of transaction that we sign on Solana. No other module uses its key.

We build every byte ourselves. A quote contributes only two addresses, an amount and perhaps the text of a memo.
"""

import secrets
import struct
from dataclasses import dataclass
from functools import lru_cache

from solders.compute_budget import ID as COMPUTE_PROGRAM
from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.token import ID as TOKEN_PROGRAM
from solders.token.associated import get_associated_token_address
from solders.transaction import VersionedTransaction

from x402_trust.base import solana

_USDC = Pubkey.from_string(solana.USDC)
_MEMO_PROGRAM = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
# The token program's instruction TransferChecked: its number, the amount, and the token's decimals.
_TRANSFER = struct.Struct("<BQB")
_TRANSFER_CHECKED, _DECIMALS = 12, 6
_MAX_COMPUTE_UNITS = 1_400_000


@dataclass(frozen=True)
class Transfer:
    """What a transaction does. `payer` and `pay_to` are wallets, each of which has a token account for its USDC."""

    payer: str
    pay_to: str
    amount: int
    fee_payer: str
    blockhash: str
    memo: str
    compute_units: int
    # In millionths of a lamport for each unit. The fee payer pays it.
    compute_price: int

    @classmethod
    def new(cls, payer: str, pay_to: str, amount: int, fee_payer: str, blockhash: str, memo: str | None) -> "Transfer":
        """Make a transfer that differs from every other, because the chain takes two equal ones for one payment.

        A random memo does that. If the seller dictates the memo, we vary the compute limit and its price instead.
        """
        text = memo or secrets.token_hex(16)
        more_units, price = (secrets.randbelow(2**14), 1 + secrets.randbelow(2**10)) if memo else (0, 1)
        units = min(_compute_units(text), _MAX_COMPUTE_UNITS - 2**14) + more_units
        return cls(payer, pay_to, amount, fee_payer, blockhash, text, units, price)

    def unsigned(self) -> bytes:
        return bytes(VersionedTransaction.populate(self._message(), [Signature.default()] * 2))

    def signed(self, key: bytes) -> bytes:
        """The transaction with our signature. The first signature stays empty, for the fee payer."""
        message = self._message()
        ours = Keypair.from_bytes(key).sign_message(to_bytes_versioned(message))
        return bytes(VersionedTransaction.populate(message, [Signature.default(), ours]))

    @classmethod
    def proven_by(cls, transaction: bytes, pay_to: str) -> "Transfer | None":
        """What the transaction does, if it is one of our kind that pays `pay_to`, and its payer has signed it."""
        try:
            given = VersionedTransaction.from_bytes(transaction)
            message, (limit, price, transfer, memo) = given.message, given.message.instructions
            fee_payer, payer = message.account_keys[:2]
            found = cls(
                str(payer),
                pay_to,
                _TRANSFER.unpack(transfer.data)[1],
                str(fee_payer),
                str(message.recent_blockhash),
                memo.data.decode(),
                *struct.unpack("<xIxQ", limit.data + price.data),
            )
            signed = to_bytes_versioned(message)
            is_ours = signed == to_bytes_versioned(found._message())
            return found if is_ours and given.signatures[1].verify(payer, signed) else None
        except (ValueError, IndexError, struct.error):
            return None

    def _message(self) -> MessageV0:
        accounts = [
            AccountMeta(_token_account(self.payer), is_signer=False, is_writable=True),
            AccountMeta(_USDC, is_signer=False, is_writable=False),
            AccountMeta(_token_account(self.pay_to), is_signer=False, is_writable=True),
            AccountMeta(Pubkey.from_string(self.payer), is_signer=True, is_writable=False),
        ]
        instructions = [
            set_compute_unit_limit(self.compute_units),
            set_compute_unit_price(self.compute_price),
            Instruction(TOKEN_PROGRAM, _TRANSFER.pack(_TRANSFER_CHECKED, self.amount, _DECIMALS), accounts),
            Instruction(_MEMO_PROGRAM, self.memo.encode(), []),
        ]
        fee_payer, blockhash = Pubkey.from_string(self.fee_payer), Hash.from_string(self.blockhash)
        return MessageV0.try_compile(fee_payer, instructions, [], blockhash)


def token_account(wallet: str) -> str:
    """The account that holds this wallet's USDC."""
    return str(_token_account(wallet))


def accounts_without_a_key(payer: str, pay_to: str) -> set[str]:
    """The accounts in a transfer that cannot be its fee payer."""
    programs = (COMPUTE_PROGRAM, TOKEN_PROGRAM, _MEMO_PROGRAM)
    return set(map(str, (_token_account(payer), _token_account(pay_to), _USDC, *programs)))


@lru_cache(256)
def _token_account(wallet: str) -> Pubkey:
    return get_associated_token_address(Pubkey.from_string(wallet), _USDC)


def _compute_units(memo: str) -> int:
    """Enough for the transfer and the memo. The memo program takes far longer over characters outside ASCII."""
    return 8000 + sum(
        375 if " " <= character <= "~" else 1500 if character < "\u0800" else 21_000 for character in memo
    )
