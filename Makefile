# Every target does its own set-up, as root or not.

PYTHON ?= python3
# Test pools mostly wait, so there are more workers than cores.
WORKERS ?= 10
BIN := .venv/bin
VENV := .venv/.installed

# An installed healer has its bytecode; without that, each of its starts would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint drill bench condor

help:
	@echo "make demo    break a throw-away pool in three ways, and heal it"
	@echo "make test    run the tests, on real HTCondor 25.x and 23.x daemons"
	@echo "make lint    ruff, mypy and the layer check"
	@echo "make drill   measure what healer cures and what it harms"
	@echo "make bench   measure what healer costs on a large pool"
	@echo "ARGS='...' passes options to test, drill and bench."

demo: $(VENV)
	@$(BIN)/python -m testbed.demo

test: condor
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS) || { \
	    echo "Running the failed tests once more, with the machine to themselves."; \
	    $(BIN)/pytest --numprocesses 2 --last-failed --last-failed-no-failures none $(ARGS); }

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drill: $(VENV)
	$(BIN)/python -m testbed.drill $(ARGS)

bench: $(VENV)
	$(BIN)/python -m benchmarks $(ARGS)

condor: $(VENV)
	@$(BIN)/python -c 'from testbed import binaries; binaries.main()'

$(VENV): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "healer needs Python 3.11 or later: install it, then make PYTHON=python3.11"; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv || \
	    { echo "Install Python's venv module (on Debian, python3-venv)."; exit 1; }
	@echo "Installing healer and its tools into .venv"
	@$(BIN)/pip install --quiet --requirement requirements.lock
	@$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
