# Written by `make generate` from codegen/contract and codegen/overlay. Do not edit.
"""The API of x402-trust.com as types and tables: `models`, `arguments`, `operations` and `methods`."""
