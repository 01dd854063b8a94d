"""Paying over x402: offers, policy, the wallet, the chain and the ledger."""
