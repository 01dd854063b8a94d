"""Paying `exact` amounts of USDC on Solana. Only `transaction.py` imports solders, and only once Solana is on."""
