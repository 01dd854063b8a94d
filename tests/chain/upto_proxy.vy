# pragma version ~=0.4
# A stand-in for x402's `upto` proxy, written from the official SDK's ABI. The real one is in no package.

struct TokenPermissions:
    token: address
    amount: uint256

struct Transfer:
    permitted: TokenPermissions
    nonce: uint256
    deadline: uint256

struct Details:
    to: address
    requested: uint256

struct Witness:
    to: address
    facilitator: address
    valid_after: uint256

struct Permit:
    amount: uint256
    deadline: uint256
    r: bytes32
    s: bytes32
    v: uint8

interface Permit2:
    def permitWitnessTransferFrom(
        transfer: Transfer, details: Details, owner: address, witness: bytes32, types: String[200], signature: Bytes[200]
    ): nonpayable

PERMIT2: constant(address) = 0x000000000022D473030F116dDEE9F6B43aC78BA3
WITNESS: constant(bytes32) = keccak256("Witness(address to,address facilitator,uint256 validAfter)")
TYPES: constant(String[200]) = "Witness witness)TokenPermissions(address token,uint256 amount)Witness(address to,address facilitator,uint256 validAfter)"


@external
def settle(transfer: Transfer, amount: uint256, owner: address, witness: Witness, signature: Bytes[200]):
    self._settle(transfer, amount, owner, witness, signature)


@external
def settleWithPermit(
    permit: Permit, transfer: Transfer, amount: uint256, owner: address, witness: Witness, signature: Bytes[200]
):
    assert permit.amount == transfer.permitted.amount, "Permit2612AmountMismatch"
    call: Bytes[228] = abi_encode(
        owner, PERMIT2, permit.amount, permit.deadline, permit.v, permit.r, permit.s,
        method_id=method_id("permit(address,address,uint256,uint256,uint8,bytes32,bytes32)"),
    )
    # A permit that fails is passed over, because the allowance may be there already.
    is_permitted: bool = raw_call(transfer.permitted.token, call, revert_on_failure=False)
    self._settle(transfer, amount, owner, witness, signature)


@internal
def _settle(transfer: Transfer, amount: uint256, owner: address, witness: Witness, signature: Bytes[200]):
    assert amount <= transfer.permitted.amount, "AmountExceedsPermitted"
    assert msg.sender == witness.facilitator, "UnauthorizedFacilitator"
    assert block.timestamp >= witness.valid_after, "PaymentTooEarly"
    digest: bytes32 = keccak256(abi_encode(WITNESS, witness))
    details: Details = Details(to=witness.to, requested=amount)
    extcall Permit2(PERMIT2).permitWitnessTransferFrom(transfer, details, owner, digest, TYPES, signature)
