"""The caps on spending, as data, and the one check against them. Nothing here does I/O.

`catalogue.CAPS` lists every cap. A cap that is added there is enforced by the reservation and the planner, and shown
by `spend` and `doctor`, with no other change.
"""
