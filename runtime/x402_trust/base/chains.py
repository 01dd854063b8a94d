"""The chains that we can pay on, and the names of all networks.

The token's address and its EIP-712 domain always come from this file. They are never taken from a seller's quote.
"""

import re
from dataclasses import dataclass

from x402_trust.base import solana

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

NETWORKS = {chain.network: chain for chain in CHAINS.values()}

# The names that x402 version 1 gave to networks. Sellers still use them, in quotes of either version.
_VERSION_1_CHAIN_IDS = {
    "abstract": 2741,
    "abstract-testnet": 11124,
    "arbitrum": 42161,
    "arbitrum-sepolia": 421614,
    "avalanche": 43114,
    "avalanche-fuji": 43113,
    "base": 8453,
    "base-sepolia": 84532,
    "bsc": 56,
    "celo": 42220,
    "educhain": 656476,
    "ethereum": 1,
    "flare": 14,
    "iotex": 4689,
    "megaeth": 4326,
    "monad": 143,
    "monad-testnet": 10143,
    "optimism": 10,
    "optimism-sepolia": 11155420,
    "peaq": 3338,
    "polygon": 137,
    "polygon-amoy": 80002,
    "sei": 1329,
    "sei-testnet": 1328,
    "sepolia": 11155111,
    "skale-base-sepolia": 1444673419,
    "stable": 988,
    "stable-testnet": 2201,
    "story": 1513,
    "xlayer": 196,
}
_VERSION_1_NETWORKS = {name: f"eip155:{chain_id}" for name, chain_id in _VERSION_1_CHAIN_IDS.items()} | {
    "solana": solana.NETWORK,
    "solana-devnet": "solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1",
    "solana-testnet": "solana:4uhcVJyU9pJkvQyS88uRDiswHXSCkY3z",
}


def caip2(network: str) -> str:
    """The CAIP-2 name of a network, such as `eip155:8453`, from its name in either version of x402.

    An unknown name without a colon is returned in lower case.
    """
    namespace, colon, reference = network.partition(":")
    return f"{namespace.lower()}:{reference}" if colon else _VERSION_1_NETWORKS.get(network.lower(), network.lower())


def name_of(network: str) -> str:
    """The name to show to people, such as Base. A network that we do not know keeps its CAIP-2 name."""
    return NETWORKS[network].name if network in NETWORKS else "Solana" if network == solana.NETWORK else network
