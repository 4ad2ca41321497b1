PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/.installed
	$(BIN)/abline fit "body_mass_g ~ flipper_length_mm + species" penguins

test: .venv/.installed-test
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: .venv/.installed-lint .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.installed-benchmarks
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
