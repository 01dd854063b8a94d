"""Paying over x402. It knows no seller and no database. Start reading at `exchange.py`."""
