"""Reads the site and reduces it to structure. Everything that the site sends is untrusted."""
