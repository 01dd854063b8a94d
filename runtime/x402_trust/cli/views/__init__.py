"""Answers as people read them. Any field may be None here, since a value that departs from its schema is dropped."""
