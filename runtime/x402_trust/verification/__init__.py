"""Proof that an answer is the service's, and that it answers the question that was asked."""
