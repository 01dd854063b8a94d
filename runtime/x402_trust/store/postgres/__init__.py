"""The state in PostgreSQL, shared by any number of machines. Only this package needs the driver, psycopg."""
