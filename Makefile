PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin

.PHONY: demo test lint install-check

demo: .venv/ready
	$(BIN)/nmn demo

test: .venv/ready
	$(BIN)/pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install-check: | $(UV)
	bash .ci/check-install $(UV)

.venv/ready: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --quiet --python .venv --editable '.[dev]'
	$(BIN)/python -m compileall -q nmndsl
	touch $@

# uv finds or downloads the interpreter that .python-version names.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

# Outside the checkout, because pyenv's python3 fails where .python-version is not installed.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
