# The MCP server over HTTP, for a team. compose.yaml starts it with PostgreSQL.
# This file is linted, and its commands are tested outside a container. The image has not been built or run.
FROM python:3.13-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[postgres]" \
    && useradd --uid 10001 --create-home x402

# Set X402_TRUST_DATABASE_URL. Without it the ledger is a file here, and the daily cap starts anew with each container.
WORKDIR /home/x402
USER 10001

EXPOSE 8402
# http.client uses no proxy, whatever the container's variables say.
HEALTHCHECK --interval=10s --timeout=10s --start-period=20s \
    CMD ["python", "-c", "import http.client; c = http.client.HTTPConnection('127.0.0.1', 8402); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# Run it with `--stop-timeout 400`. Docker's default of 10 seconds would lose a slow seller's answer that was paid for.
CMD ["x402-trust-mcp", "--http", "--stateless", "--host", "0.0.0.0"]
