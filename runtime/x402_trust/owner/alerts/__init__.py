"""Alerts to the wallet's owner.

No payment calls this package. It reads the ledger in the background (`alerter.py`), works out what the owner should
hear (`news.py`), and records that in an outbox, from which `courier.py` sends it.
"""
