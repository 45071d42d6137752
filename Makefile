PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Without cached bytecode, every command that a test or benchmark runs would compile the package first.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-yarn test lint bench bench-hang bench-watch bench-watch-scale clean

demo: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.demo $(if $(INPUT),"$(INPUT)")

demo-yarn: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.demo --on yarn $(if $(INPUT),"$(INPUT)")

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.throughput $(if $(INPUT),"$(INPUT)")

bench-hang: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.hang

bench-watch: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.watch_jobs

bench-watch-scale: $(INSTALLED)
	@$(BIN)/python -m yarn_grass.bench.watch_scale

clean:
	rm -rf .venv build dist *.egg-info

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
