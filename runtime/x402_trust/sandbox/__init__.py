"""A small stand-in for the service and its chain, so that the paid tools can be tried without money or network."""
