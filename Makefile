# Every target does its own set-up, as root or not.

PYTHON ?= python3
# Test pools mostly wait, so there are more workers than cores.
WORKERS ?= 10
BIN := .venv/bin
VENV := .venv/.installed

# An installed healer has its bytecode; without that, each of its starts would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint soak drill bench condor packages try-packages

help:
	@echo "make demo    break a throw-away pool in four ways, and heal it"
	@echo "make test    run the tests, on real HTCondor 25.x and 23.x daemons"
	@echo "make lint    ruff, mypy and the layer check"
	@echo "make soak    measure healer on a busy site with faults from below; needs root"
	@echo "make drill   measure what healer cures and what it harms, fault by fault"
	@echo "make bench   measure what healer costs on a large pool"
	@echo "make packages      build the DEBs, the RPMs and the wheel into dist/"
	@echo "make try-packages  install them on throw-away Debian 12 and 13 systems; needs root"
	@echo "ARGS='...' passes options to test, soak, drill and bench."

demo: $(VENV)
	@$(BIN)/python -m testbed.demo

# A test is tried again only if its fault could not be staged; see docs/testing.md.
test: $(VENV)
	@$(BIN)/python -m testbed
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal \
	    --reruns 1 --only-rerun '^(testbed\.waiting\.)?NotStaged: ' $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)
	$(BIN)/python -m testbed.soak $(ARGS)

drill: $(VENV)
	$(BIN)/python -m testbed.drill $(ARGS)

bench: $(VENV)
	$(BIN)/python -m benchmarks $(ARGS)

packages: $(VENV)
	@sh packaging/tools.sh build-essential debhelper rpm
	$(BIN)/python packaging/build.py

try-packages: packages
	@sh packaging/tools.sh debian-archive-keyring git lintian mmdebstrap rpmlint systemd-container
	$(BIN)/pytest --timeout 3600 --capture no --verbose -o "pythonpath=. packaging/trial" \
	    packaging/trial $(ARGS)

condor: $(VENV)
	@$(BIN)/python -m testbed condor

$(VENV): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "healer needs Python 3.11 or later: install it, then make PYTHON=python3.11"; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv >/dev/null || sh testbed/venv.sh $(PYTHON) || \
	    { echo "Install Python's venv module (on Debian, python3-venv)."; exit 1; }
	@echo "Installing healer and its tools into .venv"
	@$(BIN)/pip install --quiet --requirement requirements.lock
	@$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
