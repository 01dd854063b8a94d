PYTHON ?= python3
VENV ?= .venv
FROM ?= https://x402-trust.com
FORMAT ?= markdown

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
RUNTIME := $(VENV)/.runtime
DEV := $(VENV)/.dev

.PHONY: demo dev test test-chain test-interop lint bench screenshot fetch generate refresh drift

demo: $(RUNTIME)
	@$(BIN)/python examples/demo.py

dev: $(DEV)

test: $(DEV)
	$(BIN)/python -m pytest --numprocesses auto $(ARGS)

test-chain: $(DEV)
	$(BIN)/python -m pytest -m chain tests/chain $(ARGS)

test-interop: $(DEV)
	$(BIN)/python -m pytest -m interop tests/interop $(ARGS)

bench: $(DEV)
	@$(BIN)/python -m tests.bench $(ARGS)

screenshot: $(RUNTIME)
	@$(BIN)/python docs/screenshot.py

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fetch: $(DEV)
	@$(BIN)/python -m codegen fetch --from '$(FROM)'

generate: $(DEV)
	@$(BIN)/python -m codegen generate

refresh: $(DEV)
	@$(BIN)/python -m codegen refresh --from '$(FROM)' --format $(FORMAT)

drift: $(DEV)
	@$(BIN)/python -m codegen drift --from '$(FROM)' --format $(FORMAT)

# Set-up talks on stderr, so that a report on stdout can be piped.
$(RUNTIME): pyproject.toml constraints.txt
	@echo "Installing x402-trust into $(VENV)" >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@$(INSTALL) --editable . >&2
	@touch $@

$(DEV): $(RUNTIME) requirements-dev.txt
	@echo "Installing the development tools into $(VENV)" >&2
	@$(INSTALL) --requirement requirements-dev.txt >&2
	@touch $@
