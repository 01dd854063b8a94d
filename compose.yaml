# One MCP server at http://127.0.0.1:8402/mcp, with its state in PostgreSQL.
# This file is linted, and the server is tested with these variables outside a container. It has not been run.
name: x402-trust

services:
  server:
    build: .
    environment:
      X402_PRIVATE_KEY: ${X402_PRIVATE_KEY:?Set it to the key of the wallet that pays}
      X402_TRUST_HTTP_TOKEN: ${X402_TRUST_HTTP_TOKEN:?Set it to a long random string}
      # The password stays out of the URL, where it would have to be percent-encoded.
      X402_TRUST_DATABASE_URL: postgresql://x402@database:5432/x402
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random string}
      # The caps for one process would stop a server that runs for weeks. They are lifted only because the daily cap,
      # which the database keeps, is required. Never remove it and keep these two.
      X402_MAX_DAILY_USD: ${X402_MAX_DAILY_USD:?Set it to the most that the wallet may spend in 24 hours}
      X402_MAX_TOTAL_USD: "0"
      X402_MAX_CALLS: "0"
      # These are passed on if they are set.
      X402_MAX_USD:
      X402_ALLOWED_CHAINS:
      X402_ALLOWED_PAY_TO:
      X402_BASE_RPC_URL:
      X402_FETCH_MAX_USD:
      X402_FETCH_ASK_USD:
      X402_FETCH_HOST_DAILY_USD:
      X402_FETCH_TRUSTED:
      X402_FETCH_BLOCKED:
      X402_GATE_MIN_SCORE:
      X402_GATE_ON_REVIEW:
    # Loopback only, as tokens travel in plain HTTP. For other machines, put a TLS proxy in front, and give its name
    # to the server with --allow-host.
    ports:
      - "127.0.0.1:8402:8402"
    # After SIGTERM, payments in flight finish and are answered. A seller may take 320 seconds to answer a payment, and
    # a call may still need its quote and a report before that. An idle server stops at once.
    stop_grace_period: 400s
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: x402
      POSTGRES_DB: x402
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random string}
    volumes:
      - ledger:/var/lib/postgresql/data
    # Over TCP, because the temporary server that sets up a new database listens only on a socket file.
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, x402]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  # The record of every payment. `docker compose down --volumes` deletes it.
  ledger:
