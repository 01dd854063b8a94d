"""The commands. Each parses its arguments, calls the client or `owner/`, and shows the result."""
