"""Buying from any seller: check, ask a person if in doubt, pay once. Start reading at `sale.py`."""
