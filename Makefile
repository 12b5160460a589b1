# Each target first builds the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
CONFIG ?= configs/letter.yaml

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

# The newest CUDA that the driver supports, if there is a driver, and the oldest GPU, as 75 for 7.5.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9][0-9]*\).*/\1/p' | head -n 1)
OLDEST_GPU := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | sort -n | head -n 1)
# CUDA 13 cannot compile for GPUs older than 7.5.
CUDA ?= $(shell if [ "0$(DRIVER_CUDA)" -lt 12 ]; then :; \
	elif [ "$(DRIVER_CUDA)" -ge 13 ] && ! [ "$(OLDEST_GPU)" -lt 75 ] 2>/dev/null; then echo cuda13; \
	else echo cuda12; fi)

.PHONY: train install test lint

train: install
	$(BIN)/nettrain train $(CONFIG)

install: $(VENV)/installed$(CUDA)

test: install $(VENV)/installed-test
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(PYTEST_FLAGS)

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed$(CUDA): pyproject.toml | $(BIN)/python
	$(INSTALL) '.$(if $(CUDA),[$(CUDA)])'
	@touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[mpi,onnx,report,tensorboard,test]'
	@touch $@

$(VENV)/installed-lint: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[lint]'
	@touch $@
