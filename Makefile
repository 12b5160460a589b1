# Each target first builds the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
CONFIG ?= configs/letter.yaml
# auto, cuda12, cuda13, or empty for none
CUDA ?= auto

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

# Prints the command that installs CUDA's libraries, if this machine has a use for them.
CUDA_COMMAND := $(BIN)/python -c 'from nettrain.backends.cuda import packages; print(packages.command_for_make("$(CUDA)"))'

.PHONY: train install test test-all test-page lint

train: install
	$(BIN)/nettrain train $(CONFIG)

# The stamp holds the command that was last run, since a new card or driver may call for another.
install: $(VENV)/installed
	@command=$$($(CUDA_COMMAND)) && if [ "$$command" != "$$(cat $<)" ]; then \
		echo "$$command" && sh -c "$$command" && $(CUDA_COMMAND) >$<; fi

test test-all: install $(VENV)/installed-test
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(CHOSEN) $(PYTEST_FLAGS)

test: CHOSEN := -m 'not slow'

# The page of `nettrain serve`, in the Chromium that is installed
test-page: install $(VENV)/installed-test
	$(BIN)/python -m pip install --quiet playwright
	$(BIN)/pytest tests/serving/browser.py

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[all]'
	@: >$@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[all,mpi,test]'
	@touch $@

$(VENV)/installed-lint: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[lint]'
	@touch $@
