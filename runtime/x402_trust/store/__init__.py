"""The SQLite file, and what is kept in it beside the ledger: saved answers and watches."""
