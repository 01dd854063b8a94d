"""What the methods on EVM chains share: the wallet, the RPC, and checking a signature."""
