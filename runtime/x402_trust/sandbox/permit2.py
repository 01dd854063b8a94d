"""The sandbox's Permit2 and `upto` proxy, with the token's permits and allowances. They follow the real ones' rules."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from x402_trust.base.chains import Chain
from x402_trust.methods.addresses import spelling
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm import accounts
from x402_trust.methods.evm.permit2 import NONCE_BITMAP, SETTLE
from x402_trust.methods.evm.rpc import ALLOWANCE, PERMIT_NONCES
from x402_trust.methods.upto.messages import SPONSORING, CappedTransfer, Permit
from x402_trust.payment.wire import info_of

FACILITATOR = "0xfac0fac0fac0fac0fac0fac0fac0fac0fac0fac0"


class Capped(NamedTuple):
    """A payment by usage. `signer` is the address that signed its transfer. `permit` is None unless that is signed."""

    transfer: CappedTransfer
    signer: str | None
    permit: Permit | None

    @classmethod
    def of(cls, payment: dict[str, Any], chain: Chain) -> "Capped":
        given, info = payment["payload"]["permit2Authorization"], info_of(payment, SPONSORING)
        parties = (given["from"], given["witness"]["to"], given["witness"]["facilitator"])
        payer, pay_to, facilitator = map(spelling, parties)
        maximum, deadline, nonce = map(int, (given["permitted"]["amount"], given["deadline"], given["nonce"]))
        transfer = CappedTransfer(chain, payer, pay_to, facilitator, maximum, deadline, nonce)
        permit = Permit(transfer, int(info["nonce"])) if "signature" in info else None
        is_permitted = permit and signer_of(permit, info["signature"]) == payer
        return cls(transfer, signer_of(transfer, payment["payload"]["signature"]), permit if is_permitted else None)

    def taking(self, charge: int) -> Transfer:
        """The movement of money when the seller takes this charge."""
        signed = self.transfer
        return Transfer(signed.chain, signed.payer, signed.pay_to, charge, signed.deadline, f"0x{signed.nonce:064x}")

    def calldata(self, charge: int) -> str:
        """The start of the call to the proxy that takes this charge."""
        signed = self.transfer
        words = (
            int(signed.chain.usdc, 16),
            signed.maximum,
            signed.nonce,
            signed.deadline,
            charge,
            int(signed.payer, 16),
        )
        return SETTLE + "".join(f"{word:064x}" for word in words)


def signer_of(message: CappedTransfer | Permit, signature: str) -> str | None:
    return accounts.signer_of(message.typed_data(), bytes.fromhex(signature.removeprefix("0x")))


class Allowances:
    """For each wallet: how much Permit2 may move, and the number of its next permit."""

    def __init__(self) -> None:
        self.amounts: dict[str, int] = defaultdict(int)
        self.next_permit: dict[str, int] = defaultdict(int)

    def after_the_permit(self, payment: Capped) -> int:
        """The allowance that the payment would find. The proxy passes over a permit that the token refuses."""
        return payment.transfer.maximum if self._takes(payment) else self.amounts[payment.transfer.payer]

    def spend(self, payment: Capped, charge: int) -> None:
        payer = payment.transfer.payer
        self.amounts[payer] = self.after_the_permit(payment) - charge
        self.next_permit[payer] += self._takes(payment)

    def read(self, data: str, used: Collection[tuple[str, str]]) -> int | None:
        """Answer an `eth_call`, or return None if it asks for something else."""
        address = f"0x{data[34:74]}"
        if data.startswith(NONCE_BITMAP):
            nonces = (int(nonce, 16) for payer, nonce in list(used) if payer == address)
            return sum(1 << nonce % 256 for nonce in nonces if nonce // 256 == int(data[74:], 16))
        table = {ALLOWANCE: self.amounts, PERMIT_NONCES: self.next_permit}.get(data[:10])
        return None if table is None else table[address]

    def _takes(self, payment: Capped) -> bool:
        return payment.permit is not None and payment.permit.nonce == self.next_permit[payment.transfer.payer]
