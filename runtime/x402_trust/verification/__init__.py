"""Checks that an answer was signed by the service, and that it answers the question that was asked."""
