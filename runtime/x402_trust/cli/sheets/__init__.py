"""The lists that people keep, as text, CSV or a workbook: reading their URLs, and writing verdicts beside them."""
