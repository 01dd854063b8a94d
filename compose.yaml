# This runs one MCP server at http://127.0.0.1:8402/mcp, with its state in PostgreSQL. We lint this file and test the
# server with these variables outside a container, but we have not run the containers.
name: x402-trust

services:
  server:
    build: .
    environment:
      X402_PRIVATE_KEY: ${X402_PRIVATE_KEY:?Set it to the wallet key}
      X402_TRUST_HTTP_TOKEN: ${X402_TRUST_HTTP_TOKEN:?Set it to a long random string}
      # The password has a variable of its own, because in the URL it would have to be percent-encoded.
      X402_TRUST_DATABASE_URL: postgresql://x402@database:5432/x402
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random string}
      # The two caps on one process would stop a server that runs for weeks, so they are set to 0, which means no limit.
      # That is safe only because the daily cap is required. If you remove the daily cap, restore those two.
      X402_MAX_DAILY_USD: ${X402_MAX_DAILY_USD:?Set it to the most that the wallet may spend in 24 hours}
      X402_MAX_TOTAL_USD: "0"
      X402_MAX_CALLS: "0"
      # These variables are passed to the server if you have set them.
      X402_MAX_USD:
      X402_ALLOWED_CHAINS:
      X402_ALLOWED_PAY_TO:
      X402_BASE_RPC_URL:
      X402_FETCH_MAX_USD:
      X402_FETCH_ASK_USD:
      X402_FETCH_HOST_DAILY_USD:
      X402_FETCH_TRIAL_USD:
      X402_FETCH_TRUSTED:
      X402_FETCH_ALLOWED:
      X402_FETCH_BLOCKED:
      X402_GATE_MIN_SCORE:
      X402_GATE_ON_REVIEW:
      X402_NOTIFY_URL:
    # The port is open only on loopback, because tokens are sent in plain HTTP. To serve other machines, put a TLS proxy
    # in front, and give the proxy's host name to the server with --allow-host.
    ports:
      - "127.0.0.1:8402:8402"
    # After SIGTERM, the server finishes the payments in progress and replies to their callers. A seller may take 320
    # seconds to answer a payment, and before that a call may still need a quote and a report. An idle server stops at
    # once.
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
    # The check connects over TCP, so that it does not pass too early. While a new database is being set up, a temporary
    # server listens only on a socket file.
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, x402]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  # This volume holds the record of every payment. `docker compose down --volumes` deletes it.
  ledger:
