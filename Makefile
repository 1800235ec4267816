PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint generate

run: .venv/.installed ## Start the host and show a first task finishing.
	@$(BIN)/python examples/first_task.py

test: .venv/.installed-dev ## Run the tests. ARGS go to pytest.
	$(BIN)/pytest --numprocesses=4 --dist=loadfile $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.installed-dev ## Rewrite the files that derive from the operations.
	$(BIN)/python scripts/generate.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Wakeful needs Python 3.11+. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv --clear .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
