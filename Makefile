PYTHON ?= python3
BIN = .venv/bin
CLUSTER_TESTS = tests/orchestrator/cluster

.PHONY: demo test test-slow test-waiting test-computing test-minimum test-newest lint bench docs extras

demo: .venv/installed
	$(BIN)/airfed run quickstart

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: test-waiting test-computing

# These mostly wait for partitions and timeouts, and so can run beside any others.
test-waiting: extras
	$(BIN)/pytest -m slow $(CLUSTER_TESTS)

test-computing: extras
	$(BIN)/pytest -n 2 --dist worksteal -m slow --ignore $(CLUSTER_TESTS)

# These two need micromamba, and leave .venv alone.
test-minimum:
	PYTHON=$(PYTHON) .ci/versions minimum

test-newest:
	.ci/versions newest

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

extras: .venv/extras

.venv/extras: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[cluster,examples,tensorflow]" "flwr[simulation]"
	touch $@

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -c "import sys; sys.exit(0 if sys.version_info >= (3, 11) else 'airfed needs Python 3.11 or newer')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[dev]"
	touch $@
