"""Scoring many URLs for the least money."""
