PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/installed
	$(BIN)/torchcase run $(ARGS)

# tests/conftest.py puts the slowest files first. xdist's own order goes by the number of tests.
test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# torch comes first and pinned: as a dependency, pip would take the newest build, of several gigabytes.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Use Python 3.11 or later: make PYTHON=...")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) torch==2.13.0
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) pyro-ppl --editable '.[dev]'
	touch $@
