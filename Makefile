PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

PIP := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Files run side by side and their tests in order, as tests/support/order.py has it. More than half
# of their time is waiting, so it takes five to keep two cores busy.
PYTEST := $(VENV)/bin/pytest --numprocesses 5 --dist loadfile

.PHONY: install demo test test-slow test-docker e2e test-rest lint generate bench chaos

install: $(VENV)/.product

demo: $(VENV)/.product
	@examples/demo/run.sh

test: $(VENV)/.tools
	$(PYTEST) -m "not (slow or kubelet or docker)"

test-slow: $(VENV)/.torch
	$(PYTEST) -m slow

test-docker: $(VENV)/.tools
	$(VENV)/bin/pytest -m docker

e2e: $(VENV)/.tools
	$(PYTEST) -m kubelet

# The three above in one run, where those that mostly wait leave the cores to those that work.
test-rest: $(VENV)/.torch
	$(PYTEST) --numprocesses 6 -m "slow or kubelet or docker"

lint: $(VENV)/.tools
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/python -m tools.generate --check

generate: $(VENV)/.product
	$(VENV)/bin/python -m tools.generate

bench: $(VENV)/.product
	$(VENV)/bin/python -m benchmarks.throughput $(ARGS)

chaos: $(VENV)/.product
	$(VENV)/bin/python -m chaos $(ARGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) tools/make_venv.py $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP) -e .
	@touch $@

$(VENV)/.tools: $(VENV)/.product
	$(PIP) -e '.[dev]'
	@touch $@

$(VENV)/.torch: $(VENV)/.tools
	$(PIP) --no-compile torch==2.13.0 transformers==5.27.1 accelerate==1.16.0
	@touch $@
