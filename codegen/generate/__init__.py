"""Turns the contract and the overlay into code and documentation, offline and the same bytes every time."""
