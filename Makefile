PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
PYTEST = $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.13

# The tests start many processes, and each would otherwise compile JAX's sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-versions test-floors test-pins wheel lint constraints

demo: $(VENV)/installed
	$(BIN)/python -m experiments.train --flagfile=demo.flags

test: $(VENV)/installed-dev
	.ci/install chromium:chromium
	$(PYTEST) -m "not slow"

test-all: lint test-versions
	.ci/install chromium:chromium firefox-esr:firefox-esr soffice:libreoffice-calc
	$(PYTEST)

# The wheel trains, predicts and exports with the oldest versions that it allows, and the newest.
test-versions: test-floors test-pins

test-floors: wheel
	$(call smoke,$(OLDEST_PYTHON),.ci/floors.txt)

test-pins: wheel
	$(call smoke,$(NEWEST_PYTHON),constraints.txt)

# pyenv shows only its chosen Python, so uv is told where the others are.
PYENV_BINS = $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.1[1-9].*/bin)
PYENV_PYTHONS = $(if $(PYENV_BINS),UV_PYTHON_SEARCH_PATH="$(subst $() ,:,$(PYENV_BINS))")

define smoke
	$(PYENV_PYTHONS) $(BIN)/uv venv --quiet --clear --python $(1) build/$@
	$(BIN)/uv pip install --quiet --python build/$@ --constraint $(2) "$$(echo dist/*.whl)[heic,onnx]"
	build/$@/bin/python .ci/smoke.py
endef

wheel: | $(BIN)/uv
	$(BIN)/uv build --quiet --clear

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that resolve, for every supported Python, and the oldest.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --output-file constraints.txt
	$(BIN)/uv pip compile pyproject.toml --quiet --extra heic --extra onnx --python-version 3.11 \
		--resolution lowest-direct --upgrade --no-header --no-annotate --output-file .ci/floors.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	touch $@
