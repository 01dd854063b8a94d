"""The owner's console: web pages that are rendered on the server. It calls `owner/`, and has no rule of its own."""
