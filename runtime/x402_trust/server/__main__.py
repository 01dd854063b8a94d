from x402_trust.server import main

main()
