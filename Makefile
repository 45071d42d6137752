PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
KERBEROS := .venv/kerberos
FETCHED := docker/fetched/done
TOOLCHAIN := $(BIN)/python native/toolchain.py
FIGURES := $(BIN)/python -m benchmarks.figures $(if $(INPUT),--text "$(INPUT)")
# Without cached bytecode, every command that a test or benchmark runs would compile the package first.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-yarn test test-long test-docker test-secure test-hadoop2 test-hosts test-frameworks test-installed chaos chaos-hosts docker-context lint clean
.PHONY: built native lint-native test-native
.PHONY: figures reproduce bench bench-tasks bench-coordinator bench-watch-scale bench-slow-datanode bench-constants
.PHONY: bench-group-size bench-scale bench-products bench-deadline-yarn stress-steer bench-frameworks bench-spark-log

demo: built
	@$(BIN)/python -m benchmarks.demo $(if $(INPUT),"$(INPUT)")

demo-yarn: built
	@$(BIN)/python -m benchmarks.demo --on yarn $(if $(INPUT),"$(INPUT)")

test: built
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not long'

test-long: built
	$(BIN)/pytest -m long

# With CI set, a test that finds no engine fails instead of skipping.
test-docker: built $(FETCHED)
	CI=true $(BIN)/pytest --yarn-cluster=docker tests/docker tests/sandbox/test_either_kind.py

test-secure: built $(KERBEROS)
	$(BIN)/pytest tests/secure

test-hadoop2: built
	$(BIN)/pytest tests/hadoop2

test-frameworks: built
	$(BIN)/pytest tests/spark_and_tez

test-hosts: built
	$(BIN)/pytest tests/hosts

# Its builds share one target folder. That is not the crate's own, which must hold only what the checkout's sources give.
test-installed: built
	eval "$$($(TOOLCHAIN) --env)"; export CARGO_TARGET_DIR=$$(mktemp -d); trap 'rm -rf "$$CARGO_TARGET_DIR"' EXIT; \
	$(BIN)/pytest tests/installed

chaos: built
	@$(BIN)/python -m benchmarks.chaos $(ARGS)

chaos-hosts: built
	@$(BIN)/python -m benchmarks.chaos --hosts 30 $(ARGS)

# for-tests is to build our wheel and install it with pytest, where there may be no network.
docker-context: $(INSTALLED)
	$(BIN)/python -m yarn_grass.sandbox.docker_engine docker/fetched
	$(BIN)/pip wheel --quiet --wheel-dir docker/fetched/for-tests pytest pytest-xdist setuptools
	@touch $(FETCHED)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the compiled module if the crate has changed. With no Rust to be had, `built` goes on and `native` fails.
built: $(INSTALLED)
	@$(TOOLCHAIN)

native: $(INSTALLED)
	@YARN_GRASS_NATIVE=1 $(TOOLCHAIN)

lint-native: $(INSTALLED)
	$(TOOLCHAIN) cargo fmt --check
	$(TOOLCHAIN) cargo clippy --locked --all-targets -- --deny warnings

test-native: $(INSTALLED)
	$(TOOLCHAIN) cargo test --locked

figures: built
	@$(FIGURES) --publish $(ARGS)

reproduce: built
	@$(FIGURES) grass-paper grouping-paper coded-paper timed-paper

# One of the manual's benchmarks, which only prints its tables.
bench-%: built
	@$(FIGURES) $*

bench-products: built
	@$(BIN)/python -m benchmarks.training.products

bench: built
	@export YARN_GRASS_SANDBOX=bench; trap '$(BIN)/yarn-grass sandbox down --delete-data >&2' EXIT; trap exit INT TERM; \
	$(BIN)/yarn-grass sandbox up >&2 && $(BIN)/yarn-grass sandbox exec -- yarn-grass bench --on yarn $(ARGS)

bench-slow-datanode: built
	@$(BIN)/python -m benchmarks.slow_data_node "$(INPUT)" $(ARGS)

bench-tasks: built
	@$(BIN)/python -m benchmarks.task_cost

bench-coordinator: built
	@$(BIN)/python -m benchmarks.coordinator_load

bench-deadline-yarn: built
	@$(BIN)/python -m benchmarks.deadlines $(if $(INPUT),"$(INPUT)")

stress-steer: built
	@$(BIN)/python -m benchmarks.steered.stress
	@$(BIN)/python -m benchmarks.steered.spark_stress

bench-frameworks: built
	@$(BIN)/python -m benchmarks.frameworks.verdicts $(ARGS)

bench-spark-log: built
	@$(BIN)/python -m benchmarks.frameworks.log_reading "$(INPUT)"

bench-watch-scale: built
	@$(BIN)/python -m benchmarks.watch_scale

bench-constants: built
	@$(BIN)/python -m benchmarks.simulated.constants $(if $(TRACES),"$(TRACES)"/*) $(ARGS)

bench-group-size: built
	@$(BIN)/python -m benchmarks.simulated.group_sizes

bench-scale: built
	@$(BIN)/python -m benchmarks.simulated.scale

clean:
	rm -rf .venv build dist *.egg-info docker/fetched/* native/target yarn_grass/_native.abi3.so yarn_grass/_native.stamp

# Apart, since it needs a compiler.
$(KERBEROS): $(INSTALLED)
	YARN_GRASS_NATIVE=0 $(BIN)/pip install --quiet --editable '.[kerberos]'
	@touch $@

$(FETCHED): $(INSTALLED) yarn_grass/sandbox/pom.xml
	$(MAKE) docker-context

# The compiled module is left to `built`, which can fetch a toolchain.
$(INSTALLED): setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
		{ echo "$(PYTHON) is not Python 3.10 or later. Name one that is, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	YARN_GRASS_NATIVE=0 $(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
