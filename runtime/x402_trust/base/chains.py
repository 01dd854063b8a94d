"""The chains that we can pay on. The token and its EIP-712 domain are ours, never taken from a quote."""

import re
from dataclasses import dataclass

EVM_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")


@dataclass(frozen=True)
class Chain:
    id: int
    name: str
    usdc: str
    usdc_name: str
    public_rpc: str

    @property
    def network(self) -> str:
        return f"eip155:{self.id}"


BASE = Chain(8453, "Base", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin", "https://mainnet.base.org")
BASE_SEPOLIA = Chain(
    84532, "Base Sepolia", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC", "https://sepolia.base.org"
)
CHAINS = {chain.id: chain for chain in (BASE, BASE_SEPOLIA)}
