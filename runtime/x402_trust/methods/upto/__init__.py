"""The scheme `upto`: we sign a maximum through Permit2, and the seller takes what was used."""
