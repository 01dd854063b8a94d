"""Formatting answers for people. Any field may be None here, because a value that breaks its schema is dropped."""
