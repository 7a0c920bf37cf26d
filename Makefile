PYTHON ?= python3
DATASET ?= breast_cancer
# The tests pin PyTorch to the release that the recorded figures used.
TORCH ?= torch==2.13.0
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal
# PyTorch compiles no model, so it is several times as quick on tiny ones, and runs every test.
# The other two repeat those whose results can depend on the backend.
define ON_EACH_BACKEND
	KERAS_BACKEND=torch $(PYTEST) -m "$(1)"
	KERAS_BACKEND=tensorflow $(PYTEST) -m "$(1) and (every_backend or tensorflow)"
	KERAS_BACKEND=jax $(PYTEST) -m "$(1) and every_backend"
endef
# It starts a cluster to see whether Keras still fails on one, which only a new Keras can change.
WORKERS := tests/training/test_devices.py::test_several_workers_fail_in_keras_itself_or_else_train_one_model
COLAB := keras==3.13.2 "tensorflow==2.21.*" scikit-learn==1.6.1
# Compiling every module on installing takes minutes; compiling those used, once, does not.
INSTALL := -m pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE
ifdef KERAS_NUMEMBED_DATA
export KERAS_NUMEMBED_DATA := $(abspath $(KERAS_NUMEMBED_DATA))
endif
export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: demo test test-slow lint check-device check-workers check-backends check-colab

demo: .venv/.installed
	$(BIN)/python examples/quickstart.py $(DATASET)

test: lint
	$(call ON_EACH_BACKEND,not slow)

test-slow: .venv/.installed-dev
	$(call ON_EACH_BACKEND,slow)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

check-workers: .venv/.installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST) $(WORKERS)

check-backends: .venv/.installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST) --deselect $(WORKERS)
	KERAS_BACKEND=jax $(PYTEST)

check-device: .venv/.installed-dev
	$(BIN)/python -m benchmarks.check_device --require-gpu

# The README and the notebooks under Colab's versions. The notebooks train for a moment only, on
# downloaded tables or those in KERAS_NUMEMBED_DATA.
check-colab:
	$(PYTHON) -m venv .venv-colab
	.venv-colab/bin/python $(INSTALL) ".[tuning,plots,export]" $(COLAB)
	export KERAS_NUMEMBED_QUICK=1 MPLBACKEND=agg; for page in README.md notebooks/*.ipynb; do \
		.venv-colab/bin/python docs/run_page.py $$page || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) -e .
	touch $@

# uv saves a minute. PyTorch comes through pip, whose settings may name a build without CUDA.
.venv/.installed-dev: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) uv "$(TORCH)"
	UV_HTTP_TIMEOUT=180 $(BIN)/uv pip install -q --python $(BIN)/python -e ".[dev]"
	touch $@ .venv/.installed
