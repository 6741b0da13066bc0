# Two of the extras have no build for a later Python yet. The core runs on any from this one on.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2
KERNEL_TESTS := tests/truck/test_truck_env*.py tests/bus/test_bus_env*.py tests/rl/test_replay.py

.PHONY: demo docs test

demo: .venv/core
	$(BIN)/python examples/demo.py

docs: .venv/dev
	$(BIN)/mkdocs build --strict

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) --dist worksteal
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds-checked $(PYTEST) --dist loadscope $(KERNEL_TESTS)

.venv/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/core
	$(INSTALL) --editable ".[dask,minari,onnx,sb3,sumo,tensorboard,dev]"
	touch $@
