"""The bundle's entry point. The package is in the same directory, so the MCP host installs only its dependencies."""

import os

from x402_trust.base import key_file
from x402_trust.server import main
from x402_trust.settings import Settings

# If the form names no wallet, name a key file of the bundle's own, which the owner can then make in the console.
if not Settings.from_env(api_base=Settings.api_base)._names_a_wallet and (path := key_file.bundle_path()):
    os.environ["X402_PRIVATE_KEY_FILE"] = str(path)

main()
