"""Reads the service's site and reduces it to its structure. Nothing that the site sends is trusted."""
