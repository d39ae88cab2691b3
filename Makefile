# Every target creates the virtual environment and installs what it needs.
# To choose the interpreter: make PYTHON=python3.12 papers

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --editable

.PHONY: install papers test lint docs manual
# Two pip runs must not write to one environment at once.
.NOTPARALLEL:

install: $(VENV)/.installed

papers: $(VENV)/.installed
	$(BIN)/sweep run nydick
	$(BIN)/sweep run nydick-trajectories
	$(BIN)/sweep run lau-wang
	$(BIN)/sweep report results/nydick
	$(BIN)/sweep report results/nydick-trajectories
	$(BIN)/sweep report results/lau-wang

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2

# mypy checks the benchmarks against the peers' own types.
lint: $(VENV)/.installed-dev $(VENV)/.installed-peers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The parts of the manual that are written from the declarations of the settings and the columns.
docs: $(VENV)/.installed
	$(BIN)/python -m sweep.reference docs/reference

# Any warning, such as one of a broken link, fails the build.
manual: $(VENV)/.installed-manual
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual

# pip is the last thing that venv writes, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "cct-sweep needs Python 3.11 or newer, but '$(PYTHON)' is $$($(PYTHON) --version 2>/dev/null || echo 'missing or too old')." >&2; \
		echo "Name another interpreter, for example: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed
