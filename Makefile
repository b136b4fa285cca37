PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
APP ?=
FRAMEWORKS := build/frameworks

# The editable install is a tree of links, one for each file, so it is made again when the list of files changes.
FILES := $(shell find bot adapters examples prompts -type f ! -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := build/linked-$(FILES)
LINK := pip install --quiet --no-deps --no-build-isolation --config-settings editable_mode=strict --editable .

# Many containers set this. Each process that a test starts would then compile all of Sayso again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: dev test frameworks simulate chaos conformance bench lint format lock install

dev: install
	$(BIN)/sayso dev $(APP)

test: install
	@scripts/install-test-programs
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

frameworks: $(FRAMEWORKS)/installed
	$(FRAMEWORKS)/bin/$(LINK)
	$(FRAMEWORKS)/bin/pytest tests/frameworks $(ARGS)

simulate: install
	$(BIN)/python -m tests.simulation $(ARGS)

chaos: install
	@scripts/install-test-programs
	$(BIN)/python -m tests.chaos $(ARGS)

# Needs Node 22 or later.
conformance: install
	npm install --silent --prefix build/conformance @modelcontextprotocol/conformance@0.2.0-alpha.12
	$(BIN)/python -m tests.conformance build/conformance/node_modules/.bin/conformance $(ARGS)

bench: install
	@scripts/install-test-programs
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lock:
	uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		pyproject.toml --group dev --output-file requirements.txt

install: $(LINKED)

$(VENV)/installed: requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sayso needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --require-hashes -r requirements.txt
	@touch $@

$(LINKED): $(VENV)/installed pyproject.toml
	@rm -rf build/linked-* sayso.egg-info
	$(BIN)/$(LINK)
	@touch $@

# The frameworks never enter Sayso's own environment. They have the benchmark's pins.
$(FRAMEWORKS)/installed: requirements.txt benchmarks/peers.txt
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/pip install --quiet --require-hashes -r requirements.txt
	$(FRAMEWORKS)/bin/pip install --quiet --require-hashes -r benchmarks/peers.txt
	@touch $@
