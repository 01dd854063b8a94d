"""The commands: their arguments, and the calls that they make."""
