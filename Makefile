PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TESTS ?= -q --numprocesses 2 --dist loadfile --no-loadscope-reorder
OLDEST ?= 3.11
NEWEST ?= 3.14
VERSIONS ?= .versions
UV := $(VERSIONS)/uv/bin/uv

.PHONY: demo docs test test-versions test-lowest test-newest lint bench gpu test-gpu bench-gpu profile-systems profile-compute

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# The pin is named here too, or pip would fetch the newest torch for the `torch` extra before it met the pin.
$(VENV)/.%: $(VENV)/.product
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[$*]"
	touch $@

.PRECIOUS: $(VENV)/.%

demo: $(VENV)/.product
	$(BIN)/mbt demo --report demo.html

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python -m docs.make_api

test: lint
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest $(TESTS)

# The tests on the oldest Python and libraries that pyproject.toml allows, then on the newest. Each builds a
# fresh environment, of about 6 GB on Linux. A Python is given as a path, or as a version that uv fetches.
test-versions:
	$(MAKE) --keep-going test-lowest test-newest

$(UV):
	$(PYTHON) -m venv $(VERSIONS)/uv
	$(VERSIONS)/uv/bin/pip install --quiet uv

test-lowest: $(UV)
	$(UV) pip compile --quiet pyproject.toml --extra torch --extra formats --extra cluster --extra notify --extra onnx --extra shap --no-deps \
		--resolution lowest-direct --python $(OLDEST) > $(VERSIONS)/lowest.txt
	$(call test_on,lowest,$(OLDEST),--constraints $(VERSIONS)/lowest.txt)

test-newest: $(UV)
	$(call test_on,newest,$(NEWEST),--upgrade)

define test_on
$(UV) venv --quiet --clear --python $2 $(VERSIONS)/$1
$(UV) pip install --python $(VERSIONS)/$1 $3 pip --editable ".[test]"
NUMBA_CACHE_DIR=$(abspath $(VERSIONS))/$1/numba OMP_WAIT_POLICY=PASSIVE $(VERSIONS)/$1/bin/pytest $(TESTS)
endef

# ONLY="bench/test_cwt.py ..." runs those again and keeps the other results.
bench: $(VENV)/.bench
	$(BIN)/python -m bench.run cpu $(ONLY)

# These five run from a bare checkout, on a Python that already has torch, Triton and CuPy.
gpu:
	$(PYTHON) -m bench.run gpu

test-gpu:
	$(PYTHON) -m pytest -q -m gpu tests

bench-gpu:
	$(PYTHON) -m bench.run gpu --no-tests

profile-systems:
	PYTHONPATH=kernels nsys profile --trace cuda,nvtx --cuda-graph-trace node --capture-range cudaProfilerApi \
		--force-overwrite true --output mbt $(PYTHON) -m bench.profile $(ARGS)

profile-compute:
	PYTHONPATH=kernels ncu --clock-control none --set full --nvtx --import-source yes --profile-from-start off \
		--force-overwrite --export mbt $(PYTHON) -m bench.profile $(ARGS)
