PYTHON ?= python3
VENV ?= .venv
SPLIT ?= $(shell [ "$(DATA)" = cub ] || [ -f "$(DATA)/classes.txt" ] || [ -d "$(DATA)/CUB_200_2011" ] && echo proposed)

.PHONY: run test lint results

# The demo, or DATA=… with ATTRIBUTES=… and SPLIT=… if wanted. CUB gets its proposed split.
run: $(VENV)/.installed
ifdef DATA
	$(VENV)/bin/zsl run "$$DATA" $(if $(ATTRIBUTES),--attributes "$$ATTRIBUTES") $(if $(SPLIT),--split "$$SPLIT")
else
	$(VENV)/bin/zsl demo
endif

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Rewrites the tables of docs/results.md. DATA is CUB in any form.
results: $(VENV)/.installed
	$(VENV)/bin/python -m benchmarks.results "$${DATA:-cub}" $(if $(ATTRIBUTES),--attributes "$$ATTRIBUTES")

export SPLIT
# The test environment is installed uncompiled, so Python must be free to cache what it compiles.
unexport PYTHONDONTWRITEBYTECODE

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# Compiling every module of these packages takes minutes, and the tests import few of them.
$(VENV)/.installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@ $(VENV)/.installed
