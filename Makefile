PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PINS := pyproject.toml constraints.txt

.PHONY: run test lint bench

# ARGS go to the command: make run ARGS="--port 9000"
run: .venv/has-service
	$(BIN)/nearkin serve $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two variables would hold the other libraries below their best speed.
bench: .venv/has-bench .venv/mlserver/bin/mlserver
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# The pip that comes with Python 3.11 cannot resolve MLServer's dependencies.
.venv/mlserver/bin/mlserver: | $(BIN)/python
	$(PYTHON) -m venv --upgrade-deps .venv/mlserver
	.venv/mlserver/bin/pip install --quiet mlserver==1.7.1 mlserver-sklearn==1.7.1 \
		$$(grep ^scikit-learn== constraints.txt)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Nearkin needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-service: $(PINS) | $(BIN)/python
	@echo "Installing Nearkin into .venv"
	$(INSTALL) -e .
	@touch $@

.venv/has-test .venv/has-bench: .venv/has-%: $(PINS) clients/python/pyproject.toml | $(BIN)/python
	@echo "Installing Nearkin and its $* tools into .venv"
	$(INSTALL) -e '.[$*]' -e clients/python
	@touch $@ .venv/has-service
