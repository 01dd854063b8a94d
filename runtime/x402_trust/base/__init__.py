"""Small building blocks for every layer: money, chains, the clock, text, URLs, threads and parsers for settings."""
