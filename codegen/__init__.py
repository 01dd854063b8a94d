"""The build step: the site is reduced to a contract, and the contract and the overlay become `generated/`.

It imports neither the runtime nor its own output, so broken output never blocks its own repair.
"""
