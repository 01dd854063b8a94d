"""The bundle's entry point. The package lies beside it, so only its dependencies are installed."""

from x402_trust.server import main

main()
