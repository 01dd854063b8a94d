name: Test

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
          check-latest: true
      - run: make lint
      - run: make test
      - run: make test-slow
      - run: make test-chain
      - run: make test-interop
      - run: make test-postgres
      - name: Check that the generated files are current
        run: |
          make generate
          git add --all
          git diff --cached --exit-code
