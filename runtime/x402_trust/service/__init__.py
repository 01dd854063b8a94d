"""x402-trust.com: its requests, its answers, and watches."""
