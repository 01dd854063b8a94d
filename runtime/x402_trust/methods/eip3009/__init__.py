"""The scheme `exact`, paid with an EIP-3009 transfer of USDC."""
