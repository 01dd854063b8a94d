"""Turns the contract and the overlay into code and documentation, offline. The same inputs give the same bytes."""
