PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

PIP := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Files run side by side and their tests in order, as tests/support/order.py has it. Half of their
# time is waiting, so four keep two cores busy. More would only add idle clusters.
PYTEST := $(VENV)/bin/pytest --numprocesses 4 --dist loadfile

.PHONY: install demo test test-slow test-docker e2e test-rest test-thorough lint generate bench chaos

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

# The three above in one run, less the thorough tests, which .ci/run has no time for.
test-rest: $(VENV)/.torch
	$(PYTEST) -m "(slow or kubelet or docker) and not thorough"

test-thorough: $(VENV)/.torch
	$(PYTEST) -m thorough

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
