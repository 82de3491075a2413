PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
PEERS = $(VENV)/peers
SPLIT ?= $(shell [ "$(DATA)" = cub ] || [ -f "$(DATA)/classes.txt" ] || [ -d "$(DATA)/CUB_200_2011" ] && echo proposed)

.PHONY: run test test-newest lint bytecode results bench reference

# The demo, or DATA=… with ATTRIBUTES=… and SPLIT=… if wanted. CUB gets its proposed split.
run: $(VENV)/.installed
ifdef DATA
	$(VENV)/bin/zsl run "$$DATA" $(if $(ATTRIBUTES),--attributes "$$ATTRIBUTES") $(if $(SPLIT),--split "$$SPLIT")
else
	$(VENV)/bin/zsl demo
endif

# Some tests mostly wait for a server, so three processes suit two cores. tests/conftest.py makes the groups.
# glibc would hand each freed tensor back to the system, which is slow.
test: $(VENV)/.installed-dev
	MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1000000000 \
		$(VENV)/bin/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

# The tests in a new environment without the pins. Once they pass, raise the pins to the versions that this prints.
test-newest:
	rm -rf build/newest
	mkdir -p build/newest && touch build/newest/no-pins.txt
	$(MAKE) test VENV=build/newest CONSTRAINTS=build/newest/no-pins.txt
	build/newest/bin/pip freeze --exclude-editable

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Compiles what the tests import, which each of their processes would otherwise do at the same time.
bytecode: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --collect-only --quiet | tail -n 1
	$(VENV)/bin/python -c 'import prefect.server.api.server, prefect_dask, timm, torch.onnx, onnxscript, transformers'

reference: $(VENV)/.installed
	$(VENV)/bin/python docs/build_reference.py

# Rewrites the tables of docs/evidence/cub.md. DATA is CUB in any form.
results: $(VENV)/.installed
	$(VENV)/bin/python -m benchmarks.results "$${DATA:-cub}" $(if $(ATTRIBUTES),--attributes "$$ATTRIBUTES")

# Prints the speed tables, or those named in ONLY. DATA is a folder of photos; without it, the demo draws some.
bench: $(PEERS)/.installed
	ORT_DISABLE_TELEMETRY=1 $(PEERS)/bin/python -m benchmarks.speed $(if $(DATA),--photos "$$DATA") $(if $(ONLY),--only $(ONLY))

export SPLIT
# The test environment is installed uncompiled, so Python must be free to cache what it compiles.
unexport PYTHONDONTWRITEBYTECODE

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint $(CONSTRAINTS) --editable .
	touch $@

# Compiling every module of these packages takes minutes, and the tests import few of them.
$(VENV)/.installed-dev: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --constraint $(CONSTRAINTS) --editable ".[dev]"
	touch $@ $(VENV)/.installed

# The peers get an environment of their own, which borrows zsl and torch. OpenVINO's telemetry is taken out again.
$(PEERS)/.installed: $(VENV)/.installed benchmarks/speed/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(VENV)/bin/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo $(PEERS)/lib/*/site-packages)/borrowed.pth"
	$(PEERS)/bin/pip install --quiet --constraint $(CONSTRAINTS) --requirement benchmarks/speed/peers.txt
	$(PEERS)/bin/pip uninstall --quiet --yes openvino-telemetry
	touch $@
