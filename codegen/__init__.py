"""The code generator. It reduces the service's site to a contract, and turns that and the overlay into `generated/`.

docs/regenerating.md explains both inputs. The generator imports neither the runtime nor its own output, so it can still
run, and repair that output, when the output is broken.
"""
