# pragma version ~=0.4.3
"""
@notice A stand-in for USDC on Base: balances, transfer and EIP-3009's transferWithAuthorization. Anyone may mint.
@dev It has no constructor, so that its runtime code can be placed at any address.
"""

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    units: uint256

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

name: public(constant(String[8])) = "USD Coin"
version: public(constant(String[1])) = "2"

DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
AUTHORIZATION_TYPE: constant(bytes32) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
# Half the order of secp256k1. USDC refuses the mirrored signatures above it, which ecrecover accepts.
MAX_S: constant(bytes32) = 0x7fffffffffffffffffffffffffffffff5d576e7357a4501ddfe92f46681b20a0

balanceOf: public(HashMap[address, uint256])
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@external
def mint(receiver: address, units: uint256):
    self.balanceOf[receiver] += units
    log Transfer(sender=empty(address), receiver=receiver, units=units)


@external
def transfer(receiver: address, units: uint256):
    self.balanceOf[msg.sender] -= units
    self.balanceOf[receiver] += units
    log Transfer(sender=msg.sender, receiver=receiver, units=units)


@external
def transferWithAuthorization(
    payer: address,
    payee: address,
    units: uint256,
    valid_after: uint256,
    valid_before: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    assert block.timestamp > valid_after, "authorization is not yet valid"
    assert block.timestamp < valid_before, "authorization is expired"
    assert not self.authorizationState[payer][nonce], "authorization is used"

    domain: bytes32 = keccak256(abi_encode(DOMAIN_TYPE, keccak256(name), keccak256(version), chain.id, self))
    terms: bytes32 = keccak256(abi_encode(AUTHORIZATION_TYPE, payer, payee, units, valid_after, valid_before, nonce))
    signer: address = ecrecover(keccak256(concat(b"\x19\x01", domain, terms)), v, r, s)
    assert convert(s, uint256) <= convert(MAX_S, uint256), "invalid signature"
    assert signer == payer and signer != empty(address), "invalid signature"
    assert self.balanceOf[payer] >= units, "transfer amount exceeds balance"

    self.authorizationState[payer][nonce] = True
    log AuthorizationUsed(authorizer=payer, nonce=nonce)
    self.balanceOf[payer] -= units
    self.balanceOf[payee] += units
    log Transfer(sender=payer, receiver=payee, units=units)
