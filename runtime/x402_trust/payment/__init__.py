"""Paying over x402. Start reading at `exchange.py`.

This package knows its surroundings only as interfaces: a `Seller`, a `Method` of paying, a `Body`, and the `Ledger`.
"""
