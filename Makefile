PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
APP ?=
FRAMEWORKS := build/frameworks

# The editable install is a tree of links, one for each file, so it is made again when the list of files changes.
FILES := $(shell find bot adapters examples prompts -type f ! -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := build/linked-$(FILES)

# .python-version is for Heroku, but pyenv obeys it too and may lack that version. So Python is looked up from outside.
FOUND = $(if $(findstring /,$(PYTHON)),$(PYTHON),$(shell cd .. && $(PYTHON) -c 'import sys; print(sys.executable)'))
PY = "$(or $(FOUND),$(error Cannot run $(PYTHON). Install Python 3.11 or later, or name yours: make PYTHON=python3.12))"
INSTALL = $(PY) scripts/install.py

# Many containers set this. Each process that a test starts would then compile all of Sayso again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: dev test test-long frameworks simulate chaos conformance bench lint format docs lock install

dev: $(LINKED)
	@echo Starting the sandbox
	@$(BIN)/sayso dev $(APP)

test: install
	@scripts/install-test-programs
	$(BIN)/pytest -n 3 --dist worksteal -m "not long" $(ARGS)

test-long: install
	@scripts/install-test-programs
	$(BIN)/pytest -n 3 --dist worksteal -m long $(ARGS)

frameworks: $(FRAMEWORKS)/installed
	@$(INSTALL) $(FRAMEWORKS) link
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

docs: install
	$(BIN)/python -m scripts.reference

lock:
	$(INSTALL) $(VENV) uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		pyproject.toml --group dev --output-file requirements.txt

install: $(VENV)/installed $(LINKED)

$(VENV)/runnable: requirements.txt
	@$(INSTALL) $(VENV) sandbox
	@rm -f $@ && touch $@

$(VENV)/installed: requirements.txt | $(VENV)/runnable
	@$(INSTALL) $(VENV) all
	@touch $@

$(LINKED): $(VENV)/runnable pyproject.toml
	@rm -rf build/linked-* sayso.egg-info
	@$(INSTALL) $(VENV) link
	@touch $@

# The frameworks never enter Sayso's own environment. They have the benchmark's pins.
$(FRAMEWORKS)/installed: requirements.txt benchmarks/peers.txt
	@$(INSTALL) $(FRAMEWORKS) all
	$(INSTALL) $(FRAMEWORKS) uv pip install --quiet --require-hashes -r benchmarks/peers.txt
	@touch $@
