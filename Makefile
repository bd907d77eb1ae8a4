PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-slow test-minimum test-newest lint bench docs extras

demo: .venv/installed
	$(BIN)/airfed run quickstart

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: extras
	$(BIN)/pytest -n 2 --dist worksteal -m slow

# These two need micromamba, and leave .venv alone.
test-minimum:
	PYTHON=$(PYTHON) nice .ci/versions minimum

test-newest:
	nice .ci/versions newest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks

docs: .venv/installed
	$(BIN)/python docs/scenario_reference.py > docs/scenario.md
	$(BIN)/python docs/python_reference.py > docs/python.md

extras: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[cluster,examples,tensorflow]" "flwr[simulation]"

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -c "import sys; sys.exit(0 if sys.version_info >= (3, 11) else 'airfed needs Python 3.11 or newer')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[dev]"
	touch $@
