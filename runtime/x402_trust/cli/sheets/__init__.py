"""Reading URLs from a user's list, which may be text, CSV or a workbook, and writing verdicts into a copy of it."""
