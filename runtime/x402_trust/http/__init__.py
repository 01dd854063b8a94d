"""One HTTP exchange, and what its status means."""
