PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/installed
	$(BIN)/gtbuild scale-maps --dataset demo
	$(BIN)/gtbuild preview shards/demo-scale-maps --out previews/scale-maps
	$(BIN)/gtbuild homographies --dataset demo
	$(BIN)/gtbuild preview shards/demo-homographies --out previews/homographies --count 2
	@echo "The pictures are in previews/"

test: lint
	@# One thread each, or the processes slow each other down. The third works while the Slurm tests wait.
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

bench: $(VENV)/installed-dev
	$(BIN)/python benchmarks/interfaces.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy must see the folders under the names that they are installed as.
	mkdir -p .mypy_packages
	for folder in cli data_manifests models; do ln -sfn ../$$folder .mypy_packages/gtbuild_$$folder; done
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[train,onnx,dev]"
	touch $@ $(VENV)/installed
