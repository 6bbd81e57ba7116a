PYTHON ?= python3
BIN := .venv/bin
# An editable install compiles nothing, and where Python may not write bytecode, every process would.
COMPILE := $(BIN)/python -m compileall -q protos core master agents framework mesowatt

.PHONY: demo test test-system check stubs bench clean

demo: .venv/installed
	$(BIN)/mesowatt demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 -m "not system"

# Tests that are long, or need Chromium, Mosquitto, sshd or root. .ci/run sets those up.
test-system: .venv/installed-pymesos
	$(BIN)/pytest -m system

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python protos/generate.py --check

stubs: .venv/installed-dev
	$(BIN)/python protos/generate.py

# Such as: make bench ROWS="kth tiny --small"
bench: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[bench]"
	$(COMPILE)
	$(BIN)/python benchmarks/speed.py $(ROWS)

clean:
	rm -rf .venv dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(COMPILE)
	touch $@

# pymesos cannot be in the dev extra: the C of its http-parser does not compile. With no compiler, that uses Python.
.venv/installed-pymesos: .venv/installed-dev
	CC=true LDSHARED=true $(BIN)/python -m pip install --quiet --disable-pip-version-check pymesos && touch $@ \
		|| { echo "pymesos cannot be installed on this Python, so its test is skipped."; test -z "$$CI"; }

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	$(COMPILE)
	touch $@ .venv/installed
