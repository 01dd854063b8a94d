"""What every layer uses: money, chains, the clock, text, URLs, strict JSON and our own records."""
