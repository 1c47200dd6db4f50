PYTHON ?= python3
BIN := .venv/bin
PROJECTS := $(patsubst %/pyproject.toml,%,$(wildcard rsihub-*/pyproject.toml plugins/*/pyproject.toml))
SOURCES := $(PROJECTS:%=%/src)

.PHONY: install extras demo test test-extras test-all lint docs bench constraints

install: .venv/installed
	@$(BIN)/python -m compileall -q $(SOURCES)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: $(BIN)/uv pyproject.toml constraints.txt $(PROJECTS:%=%/pyproject.toml)
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -c constraints.txt --group dev $(PROJECTS:%=-e %)
	@touch $@

demo: install
	$(BIN)/rsihub demo $(ARGS)

extras: .venv/extras/installed

.venv/extras/installed: .venv/installed .ci/extras
	.ci/extras
	@touch $@

# Without Docker, the tests that need it skip.
test: install
	$(BIN)/pytest -n auto $(or $(ARGS),-m "not extras and not thorough")

test-extras: extras
	.venv/extras/bin/pytest -n auto --dist=load -m extras tests/harbor

test-all: install test-extras
	$(BIN)/pytest -n auto -m "not extras"

lint: install
	$(BIN)/mkdocs build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCES)
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/hooks/write_reference.py
	$(BIN)/mkdocs build

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Pin what is installed now. Delete constraints.txt's lines first to upgrade them.
constraints: install
	$(BIN)/uv pip freeze --quiet --python .venv --exclude-editable | grep -vE '^(pip|setuptools|uv)==' > constraints.txt
