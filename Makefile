# The first Python on PATH that is 3.11 or later. Override it with `make PYTHON=...`.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin

.PHONY: demo test lint bench samples screenshot

demo: .venv/.installed
	@$(BIN)/replay demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-dev
	$(BIN)/python -m tests.bench

samples: .venv/.installed-dev
	$(BIN)/python -m tests.tools.record_samples

screenshot: .venv/.installed-dev
	$(BIN)/python -m tests.tools.screenshot

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "replay needs Python 3.11 or later on PATH" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@$(BIN)/python -m compileall -q replay
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@$(BIN)/python -m compileall -q replay
	@touch $@ .venv/.installed
