"""Sends one HTTP request safely, and reads its reply: proxies, allowed addresses, compression, statuses and JSON."""
