# This image runs the MCP server over HTTP, for a team. compose.yaml starts it together with PostgreSQL. We lint this
# file and test its commands outside a container, but we have not built or run the image.
FROM python:3.13-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[alerts,postgres]" \
    && useradd --uid 10001 --create-home x402

# Set X402_TRUST_DATABASE_URL when you run the image. Without it, the ledger is a file in this directory, and each new
# container starts the daily cap from zero.
WORKDIR /home/x402
USER 10001

EXPOSE 8402
# The check uses http.client because that ignores any proxy variables in the container.
HEALTHCHECK --interval=10s --timeout=10s --start-period=20s \
    CMD ["python", "-c", "import http.client; c = http.client.HTTPConnection('127.0.0.1', 8402); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# Run the image with `--stop-timeout 400`. By default Docker kills the server 10 seconds after a stop, which would lose
# the answer of a slow seller that has already been paid.
CMD ["x402-trust-mcp", "--http", "--stateless", "--host", "0.0.0.0"]
